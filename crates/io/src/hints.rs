//! What a program may say about how its file is best accessed.

/// Rank 0's hints hold for all ranks.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Hints {
    /// The most bytes that an aggregator holds at a time.
    pub(crate) window: usize,
    pub(crate) aggregators: usize,
    /// Windows start and end at multiples of this.
    pub(crate) stripe: usize,
    pub(crate) permissions: usize,
    merges_reads: usize,
    merges_writes: usize,
    coherent: usize,
}

/// On one host, a window should stay in the processor's cache between being filled and being written.
const LOCAL_WINDOW: usize = 512 << 10;
const NETWORK_WINDOW: usize = 16 << 20;
const LARGEST_WINDOW: usize = 1 << 30;
/// A host's writes to one file take turns in the kernel, so more would only add messages.
const LOCAL_AGGREGATORS: usize = 4;
const PAGE: usize = 4096;

impl Hints {
    pub(crate) fn new(ranks: usize, hosts: usize) -> Self {
        let (window, aggregators) =
            if hosts == 1 { (LOCAL_WINDOW, ranks.min(LOCAL_AGGREGATORS)) } else { (NETWORK_WINDOW, hosts) };
        Self { window, aggregators, stripe: PAGE, permissions: 0o666, merges_reads: 1, merges_writes: 1, coherent: 0 }
    }

    /// Takes the hints that have a valid value. Some count only while the file is being opened.
    pub(crate) fn update(&mut self, given: &dyn Fn(&str) -> Option<String>, ranks: usize, opening: bool) {
        let word = |key: &str| given(key).map(|value| value.trim().to_ascii_lowercase());
        let number = |key, most: usize| word(key)?.parse().ok().filter(|&it| it > 0).map(|it: usize| it.min(most));
        let switch = |key: &str| match word(key)?.as_str() {
            "true" | "enable" | "automatic" => Some(1),
            "false" | "disable" => Some(0),
            _ => None,
        };
        self.window = number("cb_buffer_size", LARGEST_WINDOW).unwrap_or(self.window);
        self.aggregators = number("cb_nodes", ranks).unwrap_or(self.aggregators);
        self.stripe = number("striping_unit", LARGEST_WINDOW).unwrap_or(self.stripe);
        let both = switch("collective_buffering");
        self.merges_reads = switch("romio_cb_read").or(both).unwrap_or(self.merges_reads);
        self.merges_writes = switch("romio_cb_write").or(both).unwrap_or(self.merges_writes);
        if opening {
            let octal = word("file_perm").and_then(|digits| usize::from_str_radix(&digits, 8).ok());
            self.permissions = octal.filter(|&bits| bits <= 0o777).unwrap_or(self.permissions);
            self.coherent = switch("rampion_coherent_caches").unwrap_or(self.coherent);
        }
    }

    pub(crate) fn merges(&self, direction: crate::Direction) -> bool {
        match direction {
            crate::Direction::Read => self.merges_reads != 0,
            crate::Direction::Write => self.merges_writes != 0,
        }
    }

    pub(crate) fn caches_are_coherent(&self) -> bool {
        self.coherent != 0
    }

    /// The hints in use, as keys and values.
    pub fn entries(&self) -> Vec<(&'static str, String)> {
        let switch = |on| if on == 0 { "disable" } else { "automatic" }.to_owned();
        vec![
            ("collective_buffering", (self.merges_reads + self.merges_writes > 0).to_string()),
            ("cb_buffer_size", self.window.to_string()),
            ("cb_nodes", self.aggregators.to_string()),
            ("romio_cb_read", switch(self.merges_reads)),
            ("romio_cb_write", switch(self.merges_writes)),
            ("striping_unit", self.stripe.to_string()),
            ("file_perm", format!("{:04o}", self.permissions)),
            ("rampion_coherent_caches", self.caches_are_coherent().to_string()),
        ]
    }
}
