//! An agent's part in fault tolerance: it reports deaths that the job may survive, and passes the news to its ranks.

use rampion_bootstrap::faults::News;
use rampion_bootstrap::protocol::Reply;

use super::Job;
use crate::agent::connections::Connections;
use crate::link::{Link, frame};
use crate::message::{Failure, Round, Up};
use crate::process;

/// Whether the job would survive a rank's death.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Hearing {
    /// It would not, since other ranks may be waiting for this one in `MPI_Init`.
    #[default]
    Deaf,
    /// It would, and the rank takes its news on this connection.
    Listening(u64),
    /// It has.
    Dead,
}

impl Job {
    pub(super) fn round_of(&self, index: usize) -> Round {
        Round { job: self.plan.job, number: self.ranks[index].rounds - 1 }
    }

    pub fn add_listener(&mut self, number: u32, connection: u64, connections: &mut Connections) {
        connections.send(connection, frame(&Reply::Done));
        let Some(index) = self.index_of(number).filter(|&index| self.ranks[index].member.is_some()) else { return };
        self.ranks[index].hearing = Hearing::Listening(connection);
        let past = self.past_news.iter().filter(|(round, _)| *round == self.round_of(index));
        past.for_each(|(_, news)| connections.send(connection, news.clone()));
    }

    pub fn spread(&mut self, round: Round, news: News, connections: &mut Connections) {
        let (reply, voters) = match news {
            News::Verdict(verdict, voters) => (News::Verdict(verdict, Default::default()), Some(voters)),
            for_all => (for_all, None),
        };
        let reply = frame(&Reply::News(reply));
        for rank in self.ranks.iter().filter(|rank| rank.rounds == round.number + 1) {
            if let Hearing::Listening(connection) = rank.hearing
                && voters.as_ref().is_none_or(|voters| voters.contains(rank.number))
            {
                connections.send(connection, reply.clone());
            }
        }
        if voters.is_none() {
            self.past_news.push((round, reply));
        }
    }

    /// Tells the supervisor of a rank's failure, as a death that the others survive if it is one.
    pub(super) fn report(&mut self, index: usize, cause: Failure, parent: &mut Link) {
        match self.ranks[index].hearing {
            Hearing::Listening(_) if cause.ends_job => {
                // A process that has lost its wrapper must not go on once it has been declared dead.
                self.ranks[index].member.inspect(|(_, pid)| process::kill(*pid, libc::SIGKILL));
                self.ranks[index].hearing = Hearing::Dead;
                parent.send(&Up::Died { round: self.round_of(index), rank: self.ranks[index].number, cause });
            }
            Hearing::Dead => {}
            _ => parent.send(&Up::Failed(cause)),
        }
    }
}
