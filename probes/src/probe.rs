//! A probe, and the PTX program around its few instructions.

use tile_sim::{Arch, TensorMap};

use crate::Allowed;

/// Where a probe leaves its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// In `%d0`, `%d1` and so on of each thread.
    Registers,
    /// In each block's shared memory.
    Shared,
    /// In its global memory.
    Global,
}

/// One question for a device, with the answer that we rely on.
///
/// Its instructions find these registers set: `%a0` and on (this thread's inputs), `%thread`, `%block` and `%index` (the
/// thread's number through all blocks), `%leader` (true in thread 0), and the addresses `%shared` (1024-aligned),
/// `%global`, `%answer`, `%barrier` (an mbarrier that expects one arrival, on Hopper) and `%map`. `%r`, `%h`, `%w` and
/// `%p` are scratch of 32, 16, 64 and 1 bits.
#[derive(Clone, Debug)]
pub struct Probe {
    /// A short name, such as `cp-async-empty-group`.
    pub name: String,
    /// The fact, in a sentence.
    pub fact: &'static str,
    /// The oldest architecture that can answer.
    pub arch: Arch,
    /// What each word of the answer may be.
    pub expected: Vec<Allowed>,
    instructions: String,
    pub(crate) threads: u32,
    /// Several blocks form one cluster.
    pub(crate) blocks: u32,
    pub(crate) inputs: Vec<u32>,
    pub(crate) shared: Vec<u8>,
    pub(crate) global: Vec<u8>,
    /// Its address is an offset into `global`.
    pub(crate) tensor_map: Option<TensorMap>,
    pub(crate) place: Place,
}

impl Probe {
    /// A probe of one warp, with no data yet.
    pub(crate) fn new(
        arch: Arch,
        name: impl Into<String>,
        fact: &'static str,
        instructions: impl Into<String>,
    ) -> Self {
        Probe {
            name: name.into(),
            fact,
            arch,
            expected: Vec::new(),
            instructions: instructions.into(),
            threads: 32,
            blocks: 1,
            inputs: Vec::new(),
            shared: Vec::new(),
            global: Vec::new(),
            tensor_map: None,
            place: Place::Registers,
        }
    }

    pub(crate) fn threads(self, threads: u32) -> Self {
        Probe { threads, ..self }
    }

    pub(crate) fn cluster(self, blocks: u32) -> Self {
        Probe { blocks, ..self }
    }

    /// Sets the inputs of each thread, counted through all blocks.
    pub(crate) fn inputs<I: IntoIterator<Item = u32>>(self, of_thread: impl Fn(u32) -> I) -> Self {
        Probe { inputs: (0..self.all_threads()).flat_map(of_thread).collect(), ..self }
    }

    /// Sets what each block's shared memory holds at first.
    pub(crate) fn shared<T: bytemuck::NoUninit>(self, contents: &[T]) -> Self {
        Probe { shared: bytemuck::cast_slice(contents).to_vec(), ..self }
    }

    /// Sets what global memory holds at first.
    pub(crate) fn global<T: bytemuck::NoUninit>(self, contents: &[T]) -> Self {
        Probe { global: bytemuck::cast_slice(contents).to_vec(), ..self }
    }

    pub(crate) fn tensor_map(self, map: TensorMap) -> Self {
        Probe { tensor_map: Some(map), ..self }
    }

    /// Expects these results of each thread, counted through all blocks.
    pub(crate) fn gives<I: IntoIterator<Item: Into<Allowed>>>(self, of_thread: impl Fn(u32) -> I) -> Self {
        Probe { expected: (0..self.all_threads()).flat_map(of_thread).map(Into::into).collect(), ..self }
    }

    /// One thread for each row of inputs and expected results.
    pub(crate) fn table<A: Into<Allowed> + Clone, const I: usize, const O: usize>(
        self,
        rows: &[([u32; I], [A; O])],
    ) -> Self {
        let row = |thread: u32| rows[thread as usize].clone();
        self.threads(rows.len() as u32).inputs(|thread| row(thread).0).gives(|thread| row(thread).1)
    }

    /// Expects memory to end with these words.
    pub(crate) fn leaves(self, place: Place, words: impl IntoIterator<Item: Into<Allowed>>) -> Self {
        Probe { place, expected: words.into_iter().map(Into::into).collect(), ..self }
    }

    fn all_threads(&self) -> u32 {
        self.threads * self.blocks
    }

    /// The contents, and then `%barrier`.
    pub(crate) fn dynamic_shared_bytes(&self) -> u32 {
        self.shared.len().next_multiple_of(8) as u32 + 8
    }

    /// The whole program. Its entry `probe` takes the addresses of the inputs, of the first contents of shared memory,
    /// of global memory and of the answer, and then the tensor map if there is one.
    pub fn ptx(&self) -> String {
        let Probe { arch, threads, blocks, instructions, .. } = self;
        let hopper = *arch == Arch::Sm90a;
        let shared_bytes = self.shared.len();
        let inputs = self.inputs.len() / self.all_threads() as usize;
        let results =
            if self.place == Place::Registers { self.expected.len() / self.all_threads() as usize } else { 0 };
        let when = |condition: bool, text: &str| if condition { text.to_owned() } else { String::new() };
        let each = |count: usize, line: &dyn Fn(usize) -> String| (0..count).map(line).collect::<String>();
        let meet = if *blocks > 1 { "barrier.cluster.arrive;\nbarrier.cluster.wait;" } else { "bar.sync 0;" };
        let for_each_shared_word = |label: &str, base: &str, copy: &str| {
            let text = format!(
                "shl.b32 %offset, %thread, 2;
                {label}:
                setp.ge.u32 %done, %offset, {shared_bytes};
                @%done bra {label}_end;
                add.u32 %near, %shared, %offset;
                cvt.u64.u32 %far, %offset;
                add.u64 %far, %far, {base};
                {copy}
                add.u32 %offset, %offset, {};
                bra {label};
                {label}_end:",
                4 * threads
            );
            when(shared_bytes > 0, &text)
        };

        let parts = [
            format!("// {}\n.version 8.0\n.target {arch}\n.address_size 64", self.fact),
            ".extern .shared .align 1024 .b8 tile[];".into(),
            ".visible .entry probe(.param .u64 inputs, .param .u64 image, .param .u64 memory, .param .u64 answer"
                .into(),
            when(self.tensor_map.is_some(), ", .param .align 64 .b8 map[128]"),
            format!(")\n.reqntid {threads}\n.minnctapersm 1"),
            when(*blocks > 1, &format!(".reqnctapercluster {blocks}")),
            format!(
                "{{
                .reg .b32 %a<16>, %d<16>, %r<16>, %thread, %block, %index, %shared, %barrier, %offset, %near, %word;
                .reg .b16 %h<8>;
                .reg .b64 %w<8>, %inputs, %image, %global, %answer, %map, %far;
                .reg .pred %p<4>, %leader, %done;
                ld.param.u64 %inputs, [inputs];
                ld.param.u64 %image, [image];
                ld.param.u64 %global, [memory];
                ld.param.u64 %answer, [answer];
                mov.u32 %thread, %tid.x;
                mov.u32 %block, %ctaid.x;
                mad.lo.u32 %index, %block, {threads}, %thread;
                setp.eq.u32 %leader, %thread, 0;
                mov.u32 %shared, tile;
                add.u32 %barrier, %shared, {};
                mad.wide.u32 %inputs, %index, {}, %inputs;",
                self.dynamic_shared_bytes() - 8,
                4 * inputs
            ),
            when(self.tensor_map.is_some(), "mov.u64 %map, map;\ncvta.param.u64 %map, %map;"),
            each(inputs, &|index| format!("ld.global.b32 %a{index}, [%inputs+{}];\n", 4 * index)),
            each(results, &|index| format!("mov.b32 %d{index}, 0;\n")),
            for_each_shared_word("fill", "%image", "ld.global.b32 %word, [%far];\nst.shared.b32 [%near], %word;"),
            when(hopper, "@%leader mbarrier.init.shared::cta.b64 [%barrier], 1;\nfence.proxy.async.shared::cta;"),
            format!("{meet}\n{instructions}"),
            // No block of a cluster may leave while another can still reach its shared memory.
            when(self.place == Place::Shared || *blocks > 1, meet),
            match self.place {
                Place::Registers => format!("mad.wide.u32 %answer, %index, {}, %answer;", 4 * results),
                Place::Shared => format!(
                    "mad.wide.u32 %answer, %block, {shared_bytes}, %answer;\n{}",
                    for_each_shared_word(
                        "dump",
                        "%answer",
                        "ld.shared.b32 %word, [%near];\nst.global.b32 [%far], %word;"
                    )
                ),
                Place::Global => String::new(),
            },
            each(results, &|index| format!("st.global.b32 [%answer+{}], %d{index};\n", 4 * index)),
            "ret;\n}".into(),
        ];
        let lines = parts.iter().flat_map(|part| part.lines()).map(str::trim).filter(|line| !line.is_empty());
        lines.flat_map(|line| [line, "\n"]).collect()
    }
}
