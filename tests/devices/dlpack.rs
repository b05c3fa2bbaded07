//! DLPack in both directions. The foreign side reads and writes the words of `dlpack.h`, and not our structures.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tile_dsl::dlpack::abi::{DLDevice, DLManagedTensor, DLManagedTensorVersioned};
use tile_dsl::dlpack::{Dlpack, Imported};
use tile_dsl::prelude::*;

use crate::support::on_each_device;

/// The code, bits and lanes of `i32`, as the upper half of a word.
const I32: u64 = (32 << 8 | 1 << 16) << 32;

#[kernel]
fn add_to(y: &mut Tensor_2<i32, 2, 2>, x: &Tensor_2<i32, -1, -1>) {
    y.store(y.load() + load_tile_like(x, y));
}

/// Another library's `DLManagedTensorVersioned` of rank 2, and then what that points to.
#[repr(C)]
struct Foreign {
    words: [u64; 10],
    lists: [[i64; 2]; 2],
    deletions: AtomicUsize,
}

unsafe extern "C" fn count_deletion(tensor: *const Foreign) {
    // SAFETY: each `Foreign` outlives what is imported from it.
    unsafe { &(*tensor).deletions }.fetch_add(1, Ordering::Relaxed);
}

impl Foreign {
    fn over(memory: &Array<i32, 1>, first: u64, shape: [i64; 2], strides: Option<[i64; 2]>) -> Box<Foreign> {
        let lists = [shape, strides.unwrap_or_default()];
        let mut this = Box::new(Foreign { words: [0; 10], lists, deletions: AtomicUsize::new(0) });
        let (DLDevice { device_type, device_id }, lists) = (DLDevice::of(memory.device()), this.lists.as_ptr() as u64);
        let (deleter, device) = (count_deletion as *const () as u64, (device_id as u64) << 32 | device_type as u64);
        let (data, strides) = (memory.view().argument().address, strides.map_or(0, |_| lists + 16));
        this.words = [1, 0, deleter, 0, data, device, I32 | 2, lists, strides, 4 * first];
        this
    }

    fn import<E: Element, const R: usize>(&self, device: &Device) -> Result<Imported<E, R>, Error> {
        // SAFETY: it is laid out as DLPack says, and the tests wait for the device between their uses and the import's.
        let tensor = unsafe { Dlpack::<DLManagedTensorVersioned>::from_raw(NonNull::from(self).cast()) };
        Imported::new(tensor, &device.default_stream())
    }

    fn deletions(&self) -> usize {
        self.deletions.load(Ordering::Relaxed)
    }
}

#[test]
fn a_foreign_tensor_is_read_and_written_in_place_and_deleted_once() {
    on_each_device(|device| {
        let memory = device.upload([16], &(0..16).collect::<Vec<i32>>())?;
        let (backwards, rows) =
            (Foreign::over(&memory, 7, [2, 3], Some([1, -3])), Foreign::over(&memory, 10, [2, 3], None));
        let (mut y, x) = (backwards.import::<i32, 2>(device)?, rows.import::<i32, 2>(device)?);
        assert_eq!(y.view().to_vec()?, [7, 4, 1, 8, 5, 2]);
        add_to(y.view_mut()?.partition(), x.view()).launch()?;
        assert_eq!((backwards.deletions(), rows.deletions()), (0, 0));
        drop((x, y));
        assert_eq!((backwards.deletions(), rows.deletions()), (1, 1));
        assert_eq!(memory.slice(..10).to_vec()?, [0, 13, 17, 3, 15, 19, 6, 17, 21, 9]);

        let (mut y, x) = (rows.import::<i32, 2>(device)?, rows.import::<i32, 2>(device)?);
        let refusal = add_to(y.view_mut()?.partition(), x.view()).launch().unwrap_err().to_string();
        assert!(refusal.contains("the memory of `y` and `x` overlaps"), "{refusal}");

        let mut empty = Foreign::over(&memory, 0, [0, 3], Some([i64::MIN, 0]));
        empty.words[4] = 0;
        assert_eq!(empty.import::<i32, 2>(device)?.view_mut()?.shape(), [0, 3]);
        Ok(())
    });
}

#[test]
fn a_tensor_that_is_not_as_asked_is_refused_and_still_deleted() -> Result<(), Error> {
    let device = Device::cpu();
    let memory = device.zeros([4])?;
    type Change = fn(&mut Foreign);
    let changes: [(Change, &str); 10] = [
        (|it| it.words[0] = 2, "it is of version 2.0"),
        (|it| it.words[3] = 1, "it is marked as read-only"),
        (|it| it.words[5] = 2, "which cpu cannot reach"),
        (|it| it.words[6] += 2 << 32, "it holds f32, but i32 was asked for"),
        (|it| it.words[6] += 3 << 48, "no array holds its DLDataType { code: 0, bits: 32, lanes: 4 }"),
        (|it| it.words[6] -= 1, "it has rank 1, but rank 2 was asked for"),
        (|it| it.words[9] = 2, "align"),
        (|it| it.lists[0][0] = -1, "an extent is at most"),
        (|it| it.lists[1][0] = i64::MIN, "leaves its array"),
        (|it| it.lists[1][0] = 0, "may overlap itself"),
    ];
    for (change, words) in changes {
        let mut tensor = Foreign::over(&memory, 0, [2, 2], Some([2, 1]));
        change(&mut tensor);
        let outcome = tensor.import::<i32, 2>(&device).and_then(|mut imported| imported.view_mut().map(drop));
        let message = outcome.expect_err(words).to_string();
        assert!(message.contains(words) && tensor.deletions() == 1, "{message}");
    }
    Ok(())
}

#[test]
fn an_exported_array_is_the_same_memory_and_follows_the_queued_work() {
    on_each_device(|device| {
        let (x, consumer) = (device.upload([2, 3], &[1, 2, 3, 4, 5, 6])?, device.new_stream()?);
        let mut y = device.zeros([2, 3])?;
        add_to(y.partition(), &x).launch()?;
        let address = y.view().argument().address;
        let raw = y.into_dlpack::<DLManagedTensorVersioned>(&consumer)?.into_raw();
        // SAFETY: a versioned tensor is ten words, of which two point to its extents and strides.
        let (words, lists) = unsafe {
            let words = raw.cast::<[u64; 10]>().read();
            (words, [7, 8].map(|word| (words[word] as *const [i64; 2]).read()))
        };
        let kind = [("cpu", 1), ("cuda", 2), ("sim", 12)].into_iter().find(|kind| device.name().starts_with(kind.0));
        assert_eq!([words[0], words[3], words[4], words[6], words[9]], [1 << 32 | 1, 0, address, I32 | 2, 0]);
        assert_eq!((Some(words[5] as u32), lists), (kind.map(|kind| kind.1), [[2, 3], [3, 1]]));

        // SAFETY: it has just been exported, and its deleter has not been called.
        let back = Imported::<i32, 2>::new(unsafe { Dlpack::from_raw(raw) }, &consumer)?;
        assert_eq!(consumer.run(|| back.view().to_vec())?, [1, 2, 3, 4, 5, 6]);
        let old = device.upload([], &[bf16::PI])?.into_dlpack::<DLManagedTensor>(&consumer)?;
        assert_eq!(Imported::<bf16, 0>::new(old, &consumer)?.view().to_vec()?, [bf16::PI]);
        Ok(())
    });
}

#[test]
fn safe_code_cannot_race_through_an_exported_array() -> Result<(), Error> {
    on_each_device(|device| {
        let (x, streams) = (device.upload([1, 2], &[1, 2])?, [device.new_stream()?, device.new_stream()?]);
        for round in 0..8 {
            let mut y = device.upload([1, 2], &[round; 2])?;
            add_to(y.partition(), &x).launch()?;
            let elsewhere = Imported::<i32, 2>::new::<DLManagedTensor>(y.into_dlpack(&streams[0])?, &streams[1])?;
            assert_eq!(streams[1].run(|| elsewhere.view().to_vec())?, [round + 1, round + 2]);
        }

        let mut y = device.zeros([1, 2])?;
        let mut graph = device.record(|| add_to(y.partition(), &x).launch())?;
        let (refusal, y) = y.into_dlpack::<DLManagedTensor>(&streams[0]).unwrap_err().into_parts();
        assert!(refusal.to_string().contains("a graph still uses this array"), "{refusal}");
        graph.replay()?;
        drop(graph);
        let taken = Imported::<i32, 2>::new::<DLManagedTensor>(y.into_dlpack(&streams[0])?, &streams[0])?;
        assert_eq!(taken.view().to_vec()?, [1, 2]);
        Ok(())
    });

    let (ours, other) = (Device::open("sim:sm_80")?, Device::open("sim:sm_80")?);
    let tensor = ours.zeros::<i32, 1>([2])?.into_dlpack::<DLManagedTensor>(&ours.default_stream())?;
    let refusal = Imported::<i32, 1>::new(tensor, &other.default_stream()).unwrap_err().to_string();
    assert!(refusal.contains("another simulator"), "{refusal}");
    Ok(())
}

#[test]
fn a_deleter_that_is_called_during_a_recording_still_frees() {
    on_each_device(|device| {
        let (memory, stream) = (Arc::new(device.zeros::<i32, 1>([2])?), device.default_stream());
        // SAFETY: the owner holds the memory, which nothing else uses.
        let array = unsafe { stream.adopt::<i32, 1>(memory.view().argument().address, [2], memory.clone()) }?;
        let tensor = array.into_dlpack::<DLManagedTensor>(&stream)?;
        device.record(|| {
            drop(tensor);
            Ok(())
        })?;
        assert_eq!(Arc::strong_count(&memory), 1);
        Ok(())
    });
}
