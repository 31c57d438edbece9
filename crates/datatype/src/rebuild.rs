//! A type as it lies in a file whose basic types have other sizes than in memory.

use rampion_base::Result;

use crate::contents::Argument;
use crate::{Combiner, Datatype, Predefined};

impl Datatype {
    /// The same construction over runs of bytes: `size_of` gives the length of the run for each predefined type.
    /// Displacements that count elements scale with them, and those in bytes stay.
    pub fn rebuilt(&self, size_of: &mut dyn FnMut(&Self) -> Result<usize>) -> Result<Self> {
        use Combiner::*;
        let recipe = match (self.combiner(), self.as_derived()) {
            (_, Err(_)) if self.size() == 0 => return Ok(self.clone()),
            (F90Real | F90Complex | F90Integer | ValueIndex, _) | (_, Err(_)) => {
                return Self::contiguous(size_of(self)? as i64, &Self::named(Predefined::Byte));
            }
            (_, Ok(derived)) => &derived.recipe,
        };
        let types = recipe.datatypes.iter().map(|part| part.rebuilt(size_of)).collect::<Result<Vec<_>>>()?;
        let (mut numbers, mut bytes, mut distributions, mut order) = (vec![], vec![], vec![], crate::Order::C);
        for argument in recipe.arguments() {
            match argument {
                Argument::Integer(number) | Argument::Count(number) => numbers.push(number),
                Argument::DefaultDarg | Argument::Undefined => numbers.push(-1),
                Argument::Address(address) => bytes.push(address),
                Argument::Distribution(distribution) => distributions.push(distribution),
                Argument::Order(given) => order = given,
            }
        }
        // The arrays that follow `skip` scalars, the last of which is their length.
        let array = |skip: usize, index: usize| {
            let len = numbers[skip - 1] as usize;
            &numbers[skip + index * len..][..len]
        };
        match self.combiner() {
            Struct => Self::structure(array(1, 0), &bytes, &types),
            Resized => Self::resized(&types[0], bytes[0], bytes[1]),
            Contiguous => Self::contiguous(numbers[0], &types[0]),
            Vector => Self::vector(numbers[0], numbers[1], numbers[2], &types[0]),
            Hvector => Self::hvector(numbers[0], numbers[1], bytes[0], &types[0]),
            Indexed => Self::indexed(array(1, 0), array(1, 1), &types[0]),
            Hindexed => Self::hindexed(array(1, 0), &bytes, &types[0]),
            IndexedBlock => Self::indexed_block(numbers[1], &numbers[2..], &types[0]),
            HindexedBlock => Self::hindexed_block(numbers[1], &bytes, &types[0]),
            Subarray => Self::subarray(array(1, 0), array(1, 1), array(1, 2), order, &types[0]),
            Darray => {
                let dargs: Vec<_> = array(3, 1).iter().map(|&darg| (darg >= 0).then_some(darg)).collect();
                Self::darray(numbers[0], numbers[1], array(3, 0), &distributions, &dargs, array(3, 2), order, &types[0])
            }
            Dup => Self::dup(&types[0]),
            Named | F90Real | F90Complex | F90Integer | ValueIndex => unreachable!("these became runs above"),
        }
    }
}
