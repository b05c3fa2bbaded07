//! Failed checks, which kernels report through a word of device memory. Each [`Origin`] has its own.
//!
//! A kernel that fails a check lowers the word to its launch's tag plus the check's id. A tag's upper half counts the
//! launches since the last wait, so the earliest launch wins. Its lower half is where the kernel's checks start in a
//! table of every kernel's, so nothing has to be remembered about a launch.
//!
//! A graph's tags are fixed when it is recorded. They lie above those of a thread's launches before its first replay,
//! and below those of its launches after it.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use tile_core::Error;
use tile_core::device::{Origin, PreparedKernel, RawStream, lock};

use crate::driver::Driver;

/// What a word holds while no check has failed.
const NO_FAILURE: u64 = u64::MAX;
const WORD_BYTES: usize = size_of::<u64>();

/// Past so many origins at once, the rest share the first word.
const WORDS: usize = 1024;

/// Where the counts of graphs' launches start, and those of the launches after a replay. Past so many launches with no
/// wait, failures are still reported, but not earliest first.
const IN_GRAPHS: u32 = 1 << 30;
const AFTER_REPLAY: u32 = 2 << 30;

pub(crate) struct Word {
    pub address: u64,
    origin: Origin,
    /// The count for the next launch that could fail a check.
    launches: AtomicU32,
}

impl Word {
    /// The tag for the next launch of a kernel, given what `register` returned for it. Threads that share a word may
    /// get one count, but then neither's launch is the earlier.
    #[inline]
    pub fn next_tag(&self, first: u32) -> u64 {
        let count = self.launches.load(Relaxed);
        self.launches.store(count.saturating_add(1), Relaxed);
        u64::from(count) << 32 | u64::from(first)
    }
}

pub(crate) struct Checks {
    address: u64,
    /// The words are read on a stream that nothing else holds up.
    stream: RawStream,
    /// Those in use so far: the shared one, that of trials, and then those of threads and graphs.
    words: Mutex<Vec<Arc<Word>>>,
    /// Each kernel that has checks, after the place of its first.
    kernels: Mutex<Vec<(u32, PreparedKernel)>>,
}

impl Checks {
    pub fn open(driver: &dyn Driver) -> Result<Checks, Error> {
        let (stream, bytes) = (driver.create_stream()?, WORDS * WORD_BYTES);
        // SAFETY: the stream is new, and after an error nobody learns of it or of the words.
        unsafe {
            let address = driver.allocate(stream, bytes).inspect_err(|_| _ = driver.destroy_stream(stream))?;
            let checks = Checks { address, stream, words: Mutex::default(), kernels: Mutex::default() };
            *lock(&checks.words) = vec![checks.word(0, Origin::default(), 0), checks.word(1, Origin::trials(), 0)];
            checks.clear(driver, address, WORDS).inspect_err(|_| checks.close(driver))?;
            Ok(checks)
        }
    }

    /// # Safety
    /// The driver must be the one that it was opened with, no launch may still be queued, and nothing may follow.
    pub unsafe fn close(&self, driver: &dyn Driver) {
        // SAFETY: the caller's promise.
        unsafe {
            _ = driver.free(self.stream, self.address, WORDS * WORD_BYTES);
            _ = driver.wait_for_stream(self.stream);
            _ = driver.destroy_stream(self.stream);
        }
    }

    fn word(&self, index: usize, origin: Origin, launches: u32) -> Arc<Word> {
        Arc::new(Word { address: self.address + (index * WORD_BYTES) as u64, origin, launches: launches.into() })
    }

    /// The word of the current origin. A new origin takes that of one that has ended, and any late failure with it.
    pub fn current_word(&self, driver: &dyn Driver) -> Arc<Word> {
        let (mut words, origin) = (lock(&self.words), Origin::current());
        if let Some(word) = words.iter().find(|word| word.origin == origin) {
            return word.clone();
        }
        let index = (1..words.len()).find(|&index| words[index].origin.has_ended()).unwrap_or(words.len());
        let word = self.word(index, origin, if driver.is_capturing() { IN_GRAPHS } else { 0 });
        match words.get_mut(index) {
            Some(ended) => *ended = word.clone(),
            None if index < WORDS => words.push(word.clone()),
            None => return words[0].clone(),
        }
        word
    }

    /// This is a copy, as a fill would have to wait for a free multiprocessor.
    ///
    /// # Safety
    /// So many of the words must start at `address`.
    unsafe fn clear(&self, driver: &dyn Driver, address: u64, count: usize) -> Result<(), Error> {
        let clear = vec![NO_FAILURE; count];
        // SAFETY: the stream is live, the copy is waited for, and the caller vouches for the words.
        unsafe {
            let queued = driver.upload(self.stream, address, clear.as_ptr().cast(), count * WORD_BYTES);
            queued.and(driver.wait_for_stream(self.stream))
        }
    }

    /// Adds a kernel's checks to the table, and returns the place of the first.
    pub fn register(&self, kernel: &PreparedKernel) -> u32 {
        let mut kernels = lock(&self.kernels);
        let first = kernels.last().map_or(0, |(first, last)| first + last.ir().checks.len() as u32);
        kernels.extend((!kernel.ir().checks.is_empty()).then(|| (first, kernel.clone())));
        first
    }

    pub fn before_replay(&self, driver: &dyn Driver) {
        self.current_word(driver).launches.fetch_max(AFTER_REPLAY, Relaxed);
    }

    /// See [`Backend::failed_checks`](tile_core::device::Backend::failed_checks).
    pub fn failed(&self, driver: &dyn Driver, has_waited: bool) -> Result<Vec<(Origin, Error)>, Error> {
        if lock(&self.kernels).is_empty() {
            return Ok(Vec::new());
        }
        let (words, current) = (lock(&self.words).clone(), Origin::current());
        let mut tags = vec![NO_FAILURE; words.len()];
        // SAFETY: the words and their stream are live, and the copy is waited for.
        unsafe {
            let queued = driver.download(self.stream, tags.as_mut_ptr().cast(), self.address, size_of_val(&tags[..]));
            driver.wait_for_stream(self.stream).and(queued)?;
        }
        if let Some(own) = words.iter().find(|word| has_waited && word.origin == current) {
            own.launches.store(0, Relaxed);
        }
        let mut failed: Vec<_> = tags.into_iter().zip(words).filter(|&(tag, _)| tag != NO_FAILURE).collect();
        failed.sort_by_key(|&(tag, _)| tag);
        let report = |(tag, word): (u64, Arc<Word>)| {
            // SAFETY: it is one of the words.
            unsafe { self.clear(driver, word.address, 1) }?;
            let (kernels, place) = (lock(&self.kernels), tag as u32);
            let (first, kernel) = &kernels[kernels.partition_point(|&(first, _)| first <= place) - 1];
            Ok((word.origin.clone(), kernel.failed_check(tile_ir::CheckId::from_u32(place - first))))
        };
        failed.into_iter().map(report).collect()
    }
}
