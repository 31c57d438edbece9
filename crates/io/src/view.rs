//! Where in a file a rank's data lies.

use rampion_base::{Result, ensure, error};
use rampion_datatype::{Buffer, Datatype, Predefined};

/// A file type, repeated without end from a displacement. Positions count the bytes of data in it.
#[derive(Clone)]
pub struct View {
    displacement: usize,
    tile: Datatype,
}

impl Default for View {
    fn default() -> Self {
        Self { displacement: 0, tile: Datatype::named(Predefined::Byte) }
    }
}

impl View {
    pub fn new(displacement: usize, tile: Datatype) -> Result<Self> {
        let first = tile.true_lb();
        let is_inside = displacement.checked_add_signed(first).is_some();
        ensure!(is_inside, Type, "filetype has data at {first} and disp is {displacement}: that is before the file");
        Ok(Self { displacement, tile })
    }

    /// The places of `len` bytes of data from a position.
    pub fn places(&self, position: usize, len: usize) -> Result<Buffer> {
        if len == 0 {
            return Ok(Buffer::EMPTY);
        }
        ensure!(self.tile.size() > 0, Type, "the view's filetype holds no data, but the call needs {len} bytes");
        let end = position.saturating_add(len);
        let tiles = self.tiles(end.div_ceil(self.tile.size()));
        let outside = || error!(Arg, "{len} bytes from byte {position} of the view lie outside any possible file");
        Ok(tiles.ok_or_else(outside)?.slice(position..end))
    }

    /// The offset in the file of the byte at a position.
    pub fn offset_of(&self, position: usize) -> Result<usize> {
        if self.tile.size() == 0 { Ok(self.displacement) } else { Ok(address_of(&self.places(position, 1)?, 0)) }
    }

    /// How much of the view's data lies within a file of this size.
    pub fn len_within(&self, size: usize) -> usize {
        let reach = size.saturating_sub(self.displacement.wrapping_add_signed(self.tile.true_lb()));
        let count = if self.tile.extent() > 0 { reach.div_ceil(self.tile.extent() as usize) } else { 1 };
        self.tiles(count).map_or(0, |places| len_below(&places, size))
    }

    fn tiles(&self, count: usize) -> Option<Buffer> {
        let span = self.tile.span(count).ok()?;
        self.displacement.checked_add_signed(span.start)?;
        isize::try_from(self.displacement).ok()?.checked_add(span.end)?;
        // SAFETY: places are listed and cut, and read only once shifted onto a copy of the file in memory.
        unsafe { Buffer::new(std::ptr::with_exposed_provenance_mut(self.displacement), count, &self.tile) }.ok()
    }
}

/// Where one of the packed bytes lies.
pub fn address_of(places: &Buffer, position: usize) -> usize {
    places.runs(position, 1).next().map_or(0, |(start, _)| start.addr())
}

/// How many bytes of ascending places lie below an offset.
pub fn len_below(places: &Buffer, offset: usize) -> usize {
    let (mut low, mut high) = (0, places.len());
    while low < high {
        let middle = low.midpoint(high);
        if address_of(places, middle) < offset { low = middle + 1 } else { high = middle }
    }
    low
}

#[cfg(test)]
mod tests {
    use super::*;
    use fastrand::Rng;

    fn addresses(places: &Buffer) -> Vec<usize> {
        places.runs(0, places.len()).flat_map(|(start, len)| start.addr()..start.addr() + len).collect()
    }

    /// Mostly ascending, but strides and extents sometimes make the parts overlap.
    fn any_type(rng: &mut Rng, depth: usize) -> Datatype {
        let Some(depth) = depth.checked_sub(1) else { return Datatype::named(Predefined::Short) };
        let old = any_type(rng, depth);
        let blocks = rng.i64(1..6) * if depth == 0 { 5 } else { 1 };
        let starts: Vec<_> = (0..blocks).map(|block| 3 * block + rng.i64(0..2)).collect();
        match rng.u8(..3) {
            0 => Datatype::vector(rng.i64(1..5), rng.i64(1..3), rng.i64(1..5), &old),
            1 => Datatype::indexed(&starts.iter().map(|_| rng.i64(1..3)).collect::<Vec<_>>(), &starts, &old),
            _ => Datatype::resized(&old, 0, (old.extent() + rng.isize(-2..9)).max(1)),
        }
        .unwrap()
    }

    #[test]
    fn any_stretch_of_a_view_is_cut_measured_and_sent_exactly() {
        let mut rng = Rng::with_seed(1);
        for _ in 0..500 {
            let view = View::new(rng.usize(..50), any_type(&mut rng, 3)).unwrap();
            let all = addresses(&view.tiles(3).unwrap());
            let start = rng.usize(..all.len());
            let expected = &all[start..rng.usize(start + 1..=all.len())];
            let places = view.places(start, expected.len()).unwrap();
            assert_eq!(addresses(&places), expected);

            let span = expected[0]..expected[expected.len() - 1] + 1;
            assert_eq!(places.ascent(), expected.is_sorted_by(|a, b| a < b).then(|| span.clone()));
            if places.ascent().is_some() {
                let offset = rng.usize(span.start..=span.end);
                assert_eq!(len_below(&places, offset), expected.partition_point(|&place| place < offset));
            }

            let mut bytes = Vec::new();
            places.encode(7, &mut bytes);
            let decoded = View { displacement: 7, tile: Datatype::decode(&mut &bytes[..]).unwrap() };
            assert_eq!(addresses(&decoded.tiles(1).unwrap()), expected);
        }
    }

    #[test]
    fn a_slice_of_a_billion_blocks_is_a_few_bytes() {
        let tile = Datatype::vector(1 << 30, 3, 8, &Datatype::named(Predefined::Byte)).unwrap();
        let mut bytes = Vec::new();
        View::new(0, tile).unwrap().places(1, 2 << 30).unwrap().encode(0, &mut bytes);
        assert!(bytes.len() < 50, "{} bytes", bytes.len());
    }
}
