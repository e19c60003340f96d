//! What ranks tell each other. A message is a header, and then a little data or the text of an error.

/// Data of up to this many bytes travels with its header.
pub const INLINE: usize = 2048;

/// How far a rank's program has got: its steps, and a hash of them.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Mark {
    pub steps: u64,
    pub hash: u64,
}

impl Mark {
    #[inline]
    pub fn mix(&mut self, word: u64) {
        self.hash = (self.hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// The data of a transfer.
    Data,
    /// In its place: why it is poisoned.
    Poison,
    /// The sender waits for the others, after so many transfers.
    Fence,
    /// Its tasks have ended, with this failure unless the text is empty.
    Outcome,
    /// It will send nothing more.
    Goodbye,
}

#[derive(Clone, Copy)]
pub struct Header {
    pub kind: Kind,
    /// The transfer's number among those from this sender to this receiver.
    pub number: u64,
    pub mark: Mark,
    /// The size of the data.
    pub bytes: usize,
}

impl Header {
    const LENGTH: usize = 40;

    /// Whether the data follows in messages of its own.
    pub fn has_bulk(&self) -> bool {
        self.kind == Kind::Data && self.bytes > INLINE
    }

    pub fn encode(&self, payload: &[u8]) -> Vec<u8> {
        let words = [self.kind as u64, self.number, self.mark.steps, self.mark.hash, self.bytes as u64];
        [words.map(u64::to_le_bytes).as_flattened(), payload].concat()
    }

    /// Takes the header off a message, which leaves its payload.
    pub fn decode(message: &mut Vec<u8>) -> Self {
        let (words, _) = message[..Self::LENGTH].as_chunks();
        let [kind, number, steps, hash, bytes] = std::array::from_fn(|k| u64::from_le_bytes(words[k]));
        message.drain(..Self::LENGTH);
        let kind = [Kind::Data, Kind::Poison, Kind::Fence, Kind::Outcome, Kind::Goodbye][kind as usize];
        Self { kind, number, mark: Mark { steps, hash }, bytes: bytes as usize }
    }
}
