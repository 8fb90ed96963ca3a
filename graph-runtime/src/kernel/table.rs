//! The kernels that one `Graph` has met, found without a lock or a hash on later launches.

use super::function::{ABANDONMENTS, Limits};
use super::geometry::Request;
use super::pointer_tables::PointerTables;
use super::{Declaration, Function};
use crate::context::Place;
use crate::device::Device;
use crate::driver;
use crate::error::{Result, error};
use crate::memory::{Mode, Region, Slot};
use crate::plan::{
    Access, Edges, Geometry, KernelFacts, KernelHeader, KernelId, KernelKind, Kind, Shape,
};
use cudarc::driver::CudaFunction;
use graph_compile::DeclaredEdges;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// CUDA's limit on the parameters of one kernel.
const MAX_PARAMETER_BYTES: usize = 32_764;

pub struct Kernels {
    device: Device,
    programmatic_edges: bool,
    /// A plan that is only looked at needs no twins.
    will_run: bool,
    entries: Vec<Entry>,
    /// One for each entry.
    facts: Vec<KernelFacts>,
    by_declaration: Vec<Option<Known>>,
    by_handle: HashMap<usize, KernelId>,
    /// The entries of abandoned functions, which new ones reuse.
    vacant: Vec<KernelId>,
    abandonments_seen: u64,
    tables: PointerTables,
}

pub(crate) struct Entry {
    pub declaration: Option<&'static Declaration>,
    /// `None` on the host.
    pub function: Option<Arc<Function>>,
    /// The symbols that it uses, with lengths in bytes.
    pub variables: Vec<(Region, Mode)>,
    pub limits: Limits,
    /// What it may read before its wait: symbols by their slots, and a bit for each of its slices.
    pub early_symbols: Vec<Slot>,
    pub early_slices: u64,
    kind: KernelKind,
}

/// What a call needs of a declared kernel's entry, in one place.
#[derive(Clone, Copy)]
struct Known {
    index: KernelId,
    threads: u32,
    shared_bytes: u32,
    kind: KernelKind,
    /// It uses no symbols, launches no kernels, and has no fixed block or cluster size.
    is_simple: bool,
}

impl Kernels {
    pub(crate) fn new(device: &Device, programmatic_edges: bool, will_run: bool) -> Self {
        Self {
            device: device.clone(),
            programmatic_edges,
            will_run,
            entries: Vec::new(),
            facts: Vec::new(),
            by_declaration: Vec::new(),
            by_handle: HashMap::new(),
            vacant: Vec::new(),
            abandonments_seen: 0,
            tables: PointerTables::default(),
        }
    }

    #[inline(always)]
    pub(crate) fn entry(&self, index: KernelId) -> &Entry {
        &self.entries[index.0 as usize]
    }

    #[inline(always)]
    pub(crate) fn facts(&self) -> &[KernelFacts] {
        &self.facts
    }

    fn insert(&mut self, entry: Entry) -> KernelId {
        let function = entry.function.as_deref();
        let facts = function.map_or(KernelFacts::default(), |it| it.facts);
        if let Some(index) = self.vacant.pop() {
            self.facts[index.0 as usize] = facts;
            self.entries[index.0 as usize] = entry;
            return index;
        }
        self.facts.push(facts);
        self.entries.push(entry);
        KernelId(self.entries.len() as u32 - 1)
    }

    /// Whether [`Kernels::remove_abandoned`] may find any.
    #[inline]
    pub(crate) fn may_have_abandoned(&self) -> bool {
        self.abandonments_seen != ABANDONMENTS.load(Ordering::Relaxed)
    }

    /// Removes the functions of dropped `RuntimeModule`s. Their indices will be reused, so the
    /// caller must discard every executable that ever had one, and keep the functions for those.
    #[cold]
    pub(crate) fn remove_abandoned(&mut self) -> Vec<(KernelId, Arc<Function>)> {
        self.abandonments_seen = ABANDONMENTS.load(Ordering::Acquire);
        let mut removed = Vec::new();
        self.by_handle.retain(|_, &mut index| {
            let function = &mut self.entries[index.0 as usize].function;
            let abandoned = function.take_if(|it| it.is_abandoned.load(Ordering::Relaxed));
            removed.extend(abandoned.map(|function| (index, function)));
            function.is_some()
        });
        self.vacant.extend(removed.iter().map(|it| it.0));
        removed
    }

    pub(crate) fn needs_twins(&self) -> bool {
        self.will_run && self.device.is_host()
    }

    /// The loaded functions, which must outlive the launches that use them.
    pub(crate) fn functions(&self) -> Vec<Arc<Function>> {
        Vec::from_iter(self.entries.iter().filter_map(|it| it.function.clone()))
    }

    #[inline(always)]
    fn known(&self, declaration: &Declaration) -> Option<&Known> {
        self.by_declaration.get(declaration.id())?.as_ref()
    }

    /// The index, geometry and kind of a valid call that needs nothing more, as most do.
    #[inline(always)]
    pub(crate) fn simple_call(
        &self,
        declaration: &Declaration,
        request: &Request,
    ) -> Option<(KernelId, Geometry, KernelKind)> {
        let known = self.known(declaration).filter(|known| known.is_simple)?;
        if request.is_empty() || request.cluster.is_some() || request.cooperative {
            return None;
        }
        let geometry = request.within(known.threads, known.shared_bytes)?;
        Some((known.index, geometry, known.kind))
    }

    pub(crate) fn index_of(&mut self, declaration: &'static Declaration) -> Result<KernelId> {
        match self.known(declaration) {
            Some(known) => Ok(known.index),
            None => self.add_declared(declaration),
        }
    }

    #[cold]
    fn add_declared(&mut self, declaration: &'static Declaration) -> Result<KernelId> {
        let Declaration { module, name, .. } = *declaration;
        let position = module.position(name, module.kernels.iter().map(|it| it.name))?;
        let signature = &module.kernels[position];
        let bytes: usize = signature.parameter_sizes().iter().sum();
        if bytes > MAX_PARAMETER_BYTES {
            return Err(error!(
                Limit,
                "the parameters take {bytes} bytes, and CUDA allows \
                 {MAX_PARAMETER_BYTES}; pass large values in a buffer"
            ));
        }
        let function = match self.device.place.gpu() {
            Some(gpu) => Some(module.loaded_on(gpu)?.functions[position].clone()),
            None if declaration.twin.is_none() && self.needs_twins() => {
                return Err(error!(
                    Unsupported,
                    "kernel `{name}` has no twin to run on the host; add `#[twin(path)]` \
                     to its declaration, or use `Device::cuda`"
                ));
            }
            None => None,
        };
        let mut entry = self.new_entry(function, module.dynamic_parallelism);
        entry.declaration = Some(declaration);
        for &(name, writes) in signature.variables {
            // The device that we hold keeps the allocation registered.
            let found = module.variable_on(&self.device, name)?;
            let region = Region {
                address: found.address,
                len: found.variable.bytes(),
                slot: found.registration.slot(),
            };
            let mode = if writes { Mode::Write } else { Mode::Read };
            entry.variables.push((region, mode));
        }
        if let (DeclaredEdges::Own(early), Edges::Own) = (signature.edges, entry.kind.edges()) {
            entry.early_slices = signature.accesses_of(early);
            // ptxas may move a read of constant memory above the wait.
            let read = entry.variables.iter().filter(|it| it.1 == Mode::Read);
            entry.early_symbols.extend(read.map(|it| it.0.slot));
        }
        // A constant that is not declared has no buffer, so nothing can write it.
        let reads_constants = entry.function.as_ref().is_some_and(|it| it.reads_constants);
        if reads_constants && entry.kind.edges() == Edges::Variant && !module.variables.is_empty() {
            entry.kind = KernelKind::new(Edges::VariantReadingEarly, false);
            for variable in module.variables {
                let found = module.variable_on(&self.device, variable.name)?;
                entry.early_symbols.push(found.registration.slot());
            }
        }
        let index = self.insert(entry);
        let entry = &self.entries[index.0 as usize];
        let id = declaration.assign_id();
        let len = self.by_declaration.len().max(id + 1);
        self.by_declaration.resize(len, None);
        self.by_declaration[id] = Some(Known {
            index,
            threads: entry.limits.threads,
            shared_bytes: entry.limits.shared_bytes,
            kind: entry.kind,
            is_simple: entry.variables.is_empty()
                && !entry.kind.launches_kernels()
                && entry.limits.required_cluster[0] == 0
                && entry.limits.required_block.is_none(),
        });
        Ok(index)
    }

    pub(crate) fn index_of_foreign(&mut self, function: &CudaFunction) -> Result<KernelId> {
        let handle = function.cu_function().addr();
        if let Some(&index) = self.by_handle.get(&handle) {
            return Ok(index);
        }
        let Some(gpu) = self.device.place.gpu() else {
            return Err(error!(
                Unsupported,
                "a `CudaFunction` cannot run on the host; use `Device::from_stream`"
            ));
        };
        gpu.context.bind()?;
        let shared = driver::Function::share(gpu.context, function);
        let function = Function::new(gpu, shared, false, None)?;
        Ok(self.add_undeclared(handle, Arc::new(function)))
    }

    pub(crate) fn index_of_loaded(
        &mut self,
        place: Place,
        function: &Arc<Function>,
    ) -> Result<KernelId> {
        let handle = Arc::as_ptr(function).addr();
        match self.by_handle.get(&handle) {
            Some(&index) => Ok(index),
            None if place == self.device.place => Ok(self.add_undeclared(handle, function.clone())),
            None => Err(error!(
                InvalidArgument,
                "the module was loaded for another device or context; load it for this one too"
            )),
        }
    }

    fn add_undeclared(&mut self, handle: usize, function: Arc<Function>) -> KernelId {
        let index = self.insert(self.new_entry(Some(function), false));
        self.by_handle.insert(handle, index);
        index
    }

    /// The device memory that holds a table's addresses.
    pub(crate) fn place_table(&mut self, rows: &[Access]) -> Result<Access> {
        self.tables.place(&self.device, rows)
    }

    fn new_entry(&self, function: Option<Arc<Function>>, launches_kernels: bool) -> Entry {
        let loaded = function.as_deref();
        let launches_kernels = launches_kernels || loaded.is_some_and(|it| it.launches_kernels);
        let edges = match loaded.filter(|_| self.programmatic_edges) {
            Some(function) if function.has_own_wait => Edges::Own,
            Some(function) if function.variant.is_some() => Edges::Variant,
            _ => Edges::Plain,
        };
        Entry {
            declaration: None,
            limits: loaded.map_or(Limits::HOST, |function| function.limits),
            function,
            variables: Vec::new(),
            early_symbols: Vec::new(),
            early_slices: 0,
            kind: KernelKind::new(edges, launches_kernels),
        }
    }

    /// Checks a call's geometry and attributes, and gives its node's header and kind; `None` for
    /// empty work.
    pub(crate) fn check_call(
        &self,
        index: KernelId,
        request: &Request,
        shape: &mut Shape,
    ) -> Result<Option<(KernelHeader, Kind)>> {
        if request.is_empty() {
            return Ok(None);
        }
        let entry = self.entry(index);
        let geometry = request.check(&entry.limits)?;
        let has_own_cluster = entry.limits.required_cluster != [0; 3];
        let kind = match has_own_cluster || request.cluster.is_some() || request.cooperative {
            true => self.kind_with_attributes(entry, *request, geometry)?,
            false => entry.kind,
        };
        // A patch would keep the clusters that were compiled into the node's first kernel.
        if has_own_cluster {
            shape.pin(index.0.into());
        }
        let header = KernelHeader::new(index, geometry);
        Ok(Some((header, Kind::Kernel(kind))))
    }

    #[cold]
    fn kind_with_attributes(
        &self,
        entry: &Entry,
        request: Request,
        geometry: Geometry,
    ) -> Result<KernelKind> {
        let cluster = request.check_cluster(entry.limits.required_cluster)?;
        let grid = geometry.grid;
        let loaded = self.device.place.gpu().zip(entry.function.as_ref());
        let is_multiple = (0..3).all(|side| grid[side].is_multiple_of(cluster[side].max(1)));
        if !is_multiple && !loaded.is_some_and(|(gpu, it)| it.grid_counts_clusters(gpu)) {
            return Err(error!(
                InvalidArgument,
                "the grid {grid:?} is not a multiple of the cluster {cluster:?}; round it up"
            ));
        }
        if let Some((gpu, function)) = loaded {
            function.allow_cluster(gpu, cluster)?;
            if request.cooperative {
                let threads = geometry.block_threads() as u32;
                let shared = geometry.shared_bytes;
                let plain = &function.plain;
                let each = plain.blocks_per_multiprocessor(gpu.context, threads, shared)?;
                let blocks = geometry.blocks();
                let fit = each * self.device.multiprocessors()?;
                if blocks > fit.into() {
                    return Err(error!(
                        InvalidArgument,
                        "a cooperative launch runs all its {blocks} blocks at once, and \
                         only {fit} fit; use a smaller grid"
                    ));
                }
            }
        }
        let given = request.cluster.map_or([0; 3], |_| cluster);
        let given = given.map(|side| side as u8);
        Ok(entry.kind.with_attributes(request.cooperative, given))
    }
}
