//! Work that is recorded once and replayed many times.
//!
//! Recording only lists the work, compiles it and allocates its memory. The list is given to the driver in one go at
//! the end, so none of the user's code can break the rules of stream capture.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;

use tile_ir::{Arguments, Grid, TensorArgument};

use super::buffer::Access;
use super::order::Job;
use super::stream::{Choice, Scope, Target};
use super::{Buffer, Device, LaunchOptions, Memo, Name, Origin, PreparedKernel, Queues, RawStream, Use, intern};
use crate::Error;

/// The kernels of a graph that a fault names.
const NAMED_KERNELS: usize = 8;

/// One piece of work, with everything that it needs but the memory.
pub(super) enum Node {
    Launch {
        kernel: PreparedKernel,
        tensors: Vec<TensorArgument>,
        scalars: Vec<u64>,
        grid: Grid,
        options: LaunchOptions,
    },
    Zero {
        address: u64,
        bytes: usize,
    },
    Copy {
        to: u64,
        from: u64,
        bytes: usize,
    },
    Foreign(Box<dyn Fn(RawStream) -> Result<(), Error> + Send + Sync>),
}

impl Node {
    /// # Safety
    /// The stream must be live, and follow every use that conflicts with this node's, whose memory is alive.
    unsafe fn issue(&self, device: &Device, stream: RawStream) -> Result<(), Error> {
        // SAFETY: whoever queued the node vouched for it, and the caller promises the rest.
        unsafe {
            match self {
                Node::Launch { kernel, tensors, scalars, grid, options } => {
                    let arguments = Arguments { tensors, scalars, grid: *grid };
                    device.backend().launch(stream, kernel, &arguments, options, &mut Memo::default())
                }
                &Node::Zero { address, bytes } => device.queues().fill(stream, address, bytes, 0),
                &Node::Copy { to, from, bytes } => device.queues().copy(stream, to, from, bytes, None),
                Node::Foreign(call) => device.queues().bind().and_then(|()| call(stream)),
            }
        }
    }
}

/// Work in order, and the most that it does to each buffer.
#[derive(Default)]
struct Work {
    nodes: Vec<Node>,
    buffers: BTreeMap<usize, (Buffer, Access)>,
}

impl Work {
    fn add(&mut self, node: Node, uses: &[Use<'_>]) {
        self.nodes.push(node);
        for used @ &Use { buffer, access } in uses {
            buffer.device().order().share_with_graph(used);
            let (_, most) = self.buffers.entry(buffer.id()).or_insert_with(|| (buffer.share(), access));
            *most = access.max(*most);
        }
    }
}

pub(super) struct Recording {
    device: Device,
    work: RefCell<Work>,
    uploads: RefCell<Vec<Buffer>>,
    /// Whether its work is only checked and compiled, and then forgotten.
    is_dry: bool,
}

impl Recording {
    fn new(device: &Device, is_dry: bool) -> Recording {
        Recording { device: device.clone(), work: RefCell::default(), uploads: RefCell::default(), is_dry }
    }

    fn add(&self, node: Node, uses: &[Use<'_>]) {
        if !self.is_dry {
            self.work.borrow_mut().add(node, uses);
        }
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn note_upload(&self, buffer: &Buffer) {
        self.uploads.borrow_mut().push(buffer.share());
    }

    /// Compiles now, so that an error comes from the launch that caused it.
    pub fn add_launch(
        &self,
        kernel: &PreparedKernel,
        arguments: &Arguments<'_>,
        uses: &[Use<'_>],
        options: &LaunchOptions,
    ) -> Result<(), Error> {
        let options = LaunchOptions { overlap: options.overlap.or((!self.is_dry).then_some(true)), ..*options };
        self.device.call(|_| self.device.backend().compile(kernel, arguments, &options))?;
        let (tensors, scalars, grid) = (arguments.tensors.to_vec(), arguments.scalars.to_vec(), arguments.grid);
        self.add(Node::Launch { kernel: kernel.clone(), tensors, scalars, grid, options }, uses);
        Ok(())
    }

    fn finish(self) -> Result<Graph, Error> {
        let (device, mut work) = (self.device, self.work.into_inner());
        // Each replay must find an upload as it was made, even if the last one changed it.
        let recorded = work.nodes.len();
        for upload in self.uploads.into_inner().iter().filter(|upload| upload.bytes() > 0) {
            if work.buffers.get(&upload.id()).is_some_and(|&(_, access)| access != Access::Read) {
                let original = upload.duplicate()?;
                let node = Node::Copy { to: upload.address(), from: original.address(), bytes: upload.bytes() };
                work.add(node, &[Use::of(&original, false)]);
            }
        }
        work.nodes.rotate_left(recorded);
        let mut names = Vec::new();
        for node in &work.nodes {
            if let Node::Launch { kernel, .. } = node {
                names.extend((!names.contains(&kernel.name())).then_some(kernel.name()));
            }
        }
        let more = if names.len() > NAMED_KERNELS { ", .." } else { "" };
        let name = intern(&format!("graph({}{more})", names[..names.len().min(NAMED_KERNELS)].join(", ")));
        // SAFETY: a capture runs nothing.
        let mut issue = |stream| work.nodes.iter().try_for_each(|node| unsafe { node.issue(&device, stream) });
        let origin = Origin::default();
        let mut capture = |queues: &dyn Queues| origin.run(|| queues.capture(&mut issue));
        let raw = if work.nodes.is_empty() { None } else { device.call(&mut capture)? };
        tracing::debug!(graph = name, device = device.name(), nodes = work.nodes.len(), "record");
        Ok(Graph { device, name, nodes: work.nodes, buffers: work.buffers.into_values().collect(), raw, origin })
    }
}

/// Recorded work, which one call to the driver runs again. Make one with [`Device::record`].
///
/// It keeps alive all the memory and code that it uses, and borrows nothing: between replays, its arrays can be read,
/// written, used by other launches or dropped.
pub struct Graph {
    device: Device,
    name: Name,
    nodes: Vec<Node>,
    buffers: Vec<(Buffer, Access)>,
    /// The driver's graph. A device that has none is given the nodes again at each replay.
    raw: Option<u64>,
    /// That of the launches in the driver's graph, whose failures belong to the last thread to replay it.
    origin: Origin,
}

impl Device {
    /// Calls `work`, and makes a graph of what it asks of this device on this thread. None of that runs until
    /// [`Graph::replay`], which has the effect of asking for it all again.
    ///
    /// Shapes and scalars are fixed now, so whatever changes between replays belongs in an array. An array that is made
    /// in `work` is allocated once, and given its first contents again by each replay.
    ///
    /// ```
    /// # use tile_dsl::prelude::*;
    /// #[kernel]
    /// fn double(y: &mut Tensor_1<f32, 128>, x: &Tensor_1<f32, -1>) {
    ///     y.store(load_tile_like(x, y) * 2.0);
    /// }
    ///
    /// let device = Device::cpu();
    /// let (mut x, mut y) = (device.zeros([2])?, device.zeros([2])?);
    /// let mut graph = device.record(|| double(y.partition::<128>(), &x).launch())?;
    /// x.copy_from_slice(&[1.0, 2.0])?;
    /// graph.replay()?;
    /// assert_eq!(y.to_vec()?, [2.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn record(&self, work: impl FnOnce() -> Result<(), Error>) -> Result<Graph, Error> {
        self.record_returning(work).map(|(graph, ())| graph)
    }

    /// As [`record`](Self::record), and hands on what `work` returns, such as the arrays that it made.
    pub fn record_returning<T, E: From<Error>>(&self, work: impl FnOnce() -> Result<T, E>) -> Result<(Graph, T), E> {
        self.lane_to("a graph cannot record another")?;
        let recording = Recording::new(self, false);
        let returned = Scope::enter(Choice::Recording(&recording), work)?;
        Ok((recording.finish()?, returned))
    }

    /// Checks and compiles what `work` asks of this device, and runs none of it. While a graph is recorded, which does
    /// that anyway, it does nothing.
    #[doc(hidden)]
    pub fn dry_run(&self, work: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
        if self.is_recording() { Ok(()) } else { Scope::enter(Choice::Recording(&Recording::new(self, true)), work) }
    }

    /// Whether this thread is inside [`record`](Self::record), where nothing runs and nothing can be waited for.
    pub fn is_recording(&self) -> bool {
        self.plain_lane().is_none()
    }

    /// Queues a node on the current stream, or adds it to the graph that is being recorded.
    ///
    /// # Safety
    /// The node must be sound to run, and touch only `uses`, which are buffers of this device.
    pub(super) unsafe fn queue(&self, node: Node, uses: &[Use<'_>]) -> Result<(), Error> {
        self.target(|target| {
            match target {
                Target::Lane(lane) => {
                    // SAFETY: the stream follows every conflicting use, and the caller promises the rest.
                    self.submit(lane, uses, Job::Queued, |_, raw| unsafe { node.issue(self, raw) })?
                }
                Target::Recording(recording) => recording.add(node, uses),
            }
            Ok(())
        })
    }
}

impl Graph {
    /// Queues all the recorded work on the current stream, in order with every other use of its arrays.
    pub fn replay(&mut self) -> Result<(), Error> {
        let (device, lane) = (&self.device, self.device.lane_to("a graph cannot replay another")?);
        tracing::trace!(graph = self.name, device = device.name(), stream = lane, "replay");
        let uses: Vec<_> = self.buffers.iter().map(|(buffer, access)| Use { buffer, access: *access }).collect();
        // SAFETY: the graph holds its memory, and no conflicting use is under way or runs after this one's start.
        device.submit(lane, &uses, Job::Replay(self.name), |queues, stream| unsafe {
            match self.raw {
                Some(graph) => {
                    self.origin.claim();
                    device.backend().before_replay();
                    queues.launch_graph(stream, graph)
                }
                None => self.nodes.iter().try_for_each(|node| node.issue(device, stream)),
            }
        })
    }

    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        &self.device
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let Some(graph) = self.raw else { return };
        // What a foreign call holds, such as a library's workspace, is not freed in the order of any stream.
        if self.nodes.iter().any(|node| matches!(node, Node::Foreign(_))) {
            self.device.report_later(self.device.order().wait_for_all(self.device.queues()));
        }
        // SAFETY: the graph is this device's, and this is its last use.
        self.device.report_later(unsafe { self.device.queues().destroy_graph(graph) });
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} nodes on {:?}", self.name, self.nodes.len(), self.device)
    }
}
