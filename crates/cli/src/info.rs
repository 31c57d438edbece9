//! `rampion info`: what this host offers, and what each setting is.

use std::ffi::OsString;

use rampion_base::settings::{self, Settings, Transport};
use rampion_base::{ErrorClass, OrFail, Result, error};
use rampion_os::topology::{Level, Topology};
use serde_json::{Map, json};

struct Info {
    host: String,
    topology: Topology,
    settings: &'static Settings,
}

pub fn report(arguments: &[OsString]) -> Result<String> {
    let info = || -> Result<_> {
        let topology = Topology::allowed().or_fail(ErrorClass::Other, "cannot learn which CPUs are allowed")?;
        Ok(Info { host: rampion_bootstrap::host_name(), topology, settings: settings::load()? })
    };
    match arguments {
        [] => Ok(info()?.text()),
        [flag] if flag == "--json" => Ok(format!("{:#}\n", info()?.json())),
        _ => Err(error!(Arg, "info takes only --json, not {arguments:?}")),
    }
}

impl Info {
    fn state_of(&self, transport: Transport) -> String {
        match rampion_transport::survey(transport, self.settings) {
            _ if !self.settings.transport.allows(transport) => "excluded".to_owned(),
            Ok(details) if details.is_empty() => "usable".to_owned(),
            Ok(details) => format!("usable: {details}"),
            Err(reason) => format!("unused: {reason}"),
        }
    }

    fn groups(&self, level: Level) -> Vec<String> {
        self.topology.groups(level).iter().map(ToString::to_string).collect()
    }

    fn text(&self) -> String {
        let mut text = format!("Rampion {} on {}\n\nTransports, by the settings\n", rampion_launch::VERSION, self.host);
        for transport in Transport::ALL {
            text += &format!("  {:<10}{}\n", transport.name(), self.state_of(transport));
        }
        text += &format!("\nTopology of the allowed CPUs, {}\n", self.topology.cpus());
        for level in Level::ALL {
            let groups = self.groups(level);
            let listed = if groups.len() <= 8 { groups.join("  ") } else { groups[..8].join("  ") + "  ..." };
            text += &format!("  {:<10}{:<5}{listed}\n", level.name(), groups.len());
        }
        text += "\nSettings\n";
        for entry in &self.settings.entries {
            text += &format!("  {}={}  ({})\n      {}\n", entry.name, entry.value, entry.origin, entry.help);
        }
        if !self.settings.ignored.is_empty() {
            text += "\nIgnored\n";
            text.extend(self.settings.ignored.iter().map(|given| format!("  {given}\n")));
        }
        text
    }

    fn json(&self) -> serde_json::Value {
        let transports = Transport::ALL.map(|transport| (transport.name().to_owned(), json!(self.state_of(transport))));
        let topology = Level::ALL.map(|level| (level.name().to_owned(), json!(self.groups(level))));
        let settings = self.settings.entries.iter().map(|entry| {
            let origin = entry.origin.to_string();
            let details =
                json!({ "value": entry.value, "origin": origin, "default": entry.default, "help": entry.help });
            (entry.name.to_owned(), details)
        });
        json!({
            "version": rampion_launch::VERSION,
            "host": self.host,
            "transports": Map::from_iter(transports),
            "topology": Map::from_iter(topology),
            "settings": Map::from_iter(settings),
            "ignored": self.settings.ignored.iter().map(ToString::to_string).collect::<Vec<_>>(),
        })
    }
}
