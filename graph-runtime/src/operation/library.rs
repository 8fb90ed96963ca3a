//! Calls of CUDA libraries as nodes.

#![allow(unsafe_code, reason = "a library function is a promise")]

use super::{Alarm, Arguments, Operation, Pointer};
use crate::context::Place;
use crate::device::Device;
use crate::error::{BoxedError, Error, ErrorKind, Result, error};
use crate::kernel::Kernels;
use crate::memory::{Buffer, Mode, Registration, Storage, table};
use crate::plan::{Kind, LibraryHeader, LibraryWork};
use crate::record::{Hook, Node, Unrecorded, Writer};
use crate::resources::{AnyHandle, HandleHistory, LibraryHandle, LibraryRunner};
use crate::sync::{forbid_in_node, lock, outside_node, run_as_node};
use cudarc::driver::CudaStream;
use std::any::Any;
use std::mem::{needs_drop, transmute};
use std::sync::{Arc, Mutex, OnceLock};

type Issue<H, A> = fn(&mut H, <A as Arguments>::Raw, &CudaStream) -> Result<(), BoxedError>;
type Twin<H, A> = fn(&mut H, <A as Arguments>::Raw);

/// A library's handle, shared with the executables that call it. Clones are the same handle.
///
/// A call counts as writing the handle, so calls that share one must be ordered. The handle is
/// dropped after its last clone, its last executable and its last launch, with its device's context
/// current. Where that would break a stream capture or hold up a launch, a helper thread drops it.
///
/// ```
/// # use graph_runtime::{prelude::*, Library};
/// use graph_runtime::cudarc::driver::result::memset_d8_async;
///
/// let device = Device::host();
/// let (library, mut x) = (Library::new(&device, ())?, device.zeros::<u8>(2)?);
/// // SAFETY: both functions write `x` only, within its length.
/// let call = unsafe {
///     library
///         .call((&mut x, 9u8), |_, (x, value), stream| {
///             Ok(memset_d8_async(x.as_ptr() as u64, value, x.len(), stream.cu_stream())?)
///         })
///         .twin(|_, (x, value)| x.as_ptr().write_bytes(value, x.len()))
/// };
/// Graph::new(&device).launch(call)?;
/// assert_eq!(x.to_vec()?, [9, 9]);
/// # Ok::<(), Error>(())
/// ```
pub struct Library<H: Send + 'static>(Arc<Inner<H>>);

struct Inner<H: Send + 'static> {
    id: u64,
    registration: Registration,
    /// `None` only while it is being dropped.
    handle: Mutex<Option<H>>,
    place: Place,
    workspace: Option<Buffer<u8>>,
    alarm: OnceLock<Alarm>,
    history: HandleHistory,
}

impl<H: Send + 'static> AnyHandle for Inner<H> {
    fn id(&self) -> u64 {
        self.id
    }

    fn history(&self) -> &HandleHistory {
        &self.history
    }
}

impl<H: Send + 'static> Library<H> {
    /// Takes ownership of a handle that was made for `device`.
    pub fn new(device: &Device, handle: H) -> Result<Self> {
        Self::from_parts(device, handle, None)
    }

    /// Allocates `bytes` of device memory, which may be 0, and gives them to `make`, which makes the
    /// handle with `device`'s context current. The memory counts as the handle's, and outlives it.
    pub fn with_workspace(
        device: &Device,
        bytes: usize,
        make: impl FnOnce(Pointer<u8>) -> Result<H, BoxedError>,
    ) -> Result<Self> {
        // In a body, `device.zeros` gives memory that launches in flight may still use.
        let workspace = Buffer::zeros(device.place, bytes)?;
        let context = device.place.gpu().map(|gpu| gpu.context);
        context.map_or(Ok(()), |context| context.bind())?;
        // A library that starts up loads modules, which the driver allows even during a capture.
        let _alone = context.map(|context| context.exclude_captures());
        let handle = make(Pointer::new(workspace.region().address, bytes)).map_err(returned)?;
        Self::from_parts(device, handle, Some(workspace))
    }

    fn from_parts(device: &Device, handle: H, workspace: Option<Buffer<u8>>) -> Result<Self> {
        let registration = Registration::new(device.place, Storage::Borrowed(0), "library handle")?;
        Ok(Self(Arc::new(Inner {
            id: table::unique_id(),
            registration,
            handle: Mutex::new(Some(handle)),
            place: device.place,
            workspace,
            alarm: OnceLock::new(),
            history: HandleHistory::default(),
        })))
    }

    /// Lets `ask` look at the handle now, with its device's context current, as for the size of the
    /// workspace that a call needs. [`scratch!`](crate::scratch) then gives that much memory.
    pub fn query<R>(&self, ask: impl FnOnce(&H) -> Result<R, BoxedError>) -> Result<R> {
        forbid_in_node()?;
        if let Some(gpu) = self.0.place.gpu() {
            gpu.context.bind()?;
        }
        self.0.run(|handle| ask(handle))
    }

    /// For reporting a failure of work that has been issued already.
    pub fn alarm(&self) -> Alarm {
        let new = || Alarm::new(&table::uses(self.0.registration.slot()));
        self.0.alarm.get_or_init(new).clone()
    }

    /// An operation made of what `function` issues to the stream that it is given. That work is
    /// captured, and its nodes become the graph's own.
    ///
    /// The function runs once for each launch until two launches with the same `arguments` have
    /// issued the same work, which is then replayed. Once two have differed, the handle keeps state,
    /// and all its functions run at every launch. Under `on_device!` the function first runs twice,
    /// and one that keeps state is refused.
    ///
    /// # Safety
    /// - The work touches only the slices in `arguments`, writing only those passed as `&mut`, and
    ///   memory that the handle owns.
    /// - Work that has repeated itself is sound to replay, also after later calls, unless the call is
    ///   made [`uncaptured`](LibraryCall::uncaptured). So what it uses of the handle must live as long
    ///   as the handle, and a setting that changes only now and then must be an argument.
    /// - All of it is issued to the given stream, or joined into it before `function` returns.
    #[track_caller]
    pub unsafe fn call<A: Arguments>(
        &self,
        arguments: A,
        function: Issue<H, A>,
    ) -> LibraryCall<'_, H, A> {
        LibraryCall {
            library: self,
            arguments,
            function,
            twin: None,
            name: None,
            is_captured: true,
            is_stateless: false,
            unrecorded: Unrecorded::new("library call"),
        }
    }
}

impl<H: Send + 'static> Clone for Library<H> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<H: Send + 'static> std::fmt::Debug for Library<H> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Library<{}>", std::any::type_name::<H>())
    }
}

impl<H: Send + 'static> Inner<H> {
    /// Runs a user's function, which has the handle to itself and may not call the runtime.
    fn run<R>(&self, function: impl FnOnce(&mut H) -> Result<R, BoxedError>) -> Result<R> {
        let mut handle = lock(&self.handle);
        let handle = handle.as_mut().expect("present until the drop");
        run_as_node("the library function", || function(handle))?.map_err(returned)
    }
}

impl<H: Send + 'static> Drop for Inner<H> {
    fn drop(&mut self) {
        let owned = (lock(&self.handle).take(), self.workspace.take());
        let place = self.place;
        let uses = table::uses(self.registration.slot());
        outside_node(move || {
            let waited = uses.iter().try_for_each(|used| used.queue.wait(used.any));
            match place.gpu() {
                _ if waited.is_err() => std::mem::forget(owned),
                Some(gpu) if needs_drop::<H>() => gpu.context.drop_apart(|| drop(owned)),
                _ => drop(owned),
            }
        });
    }
}

/// The operation that [`Library::call`] returns.
#[must_use = "a library call does nothing until it is launched"]
pub struct LibraryCall<'a, H: Send + 'static, A: Arguments> {
    library: &'a Library<H>,
    arguments: A,
    function: Issue<H, A>,
    twin: Option<Twin<H, A>>,
    name: Option<&'static str>,
    is_captured: bool,
    is_stateless: bool,
    unrecorded: Unrecorded,
}

impl<H: Send + 'static, A: Arguments> LibraryCall<'_, H, A> {
    /// Gives the call a stand-in for [`Device::host`].
    pub fn twin(mut self, twin: Twin<H, A>) -> Self {
        self.twin = Some(twin);
        self
    }

    /// Runs the function at each launch, on a stream between two parts of the graph, instead of
    /// capturing it. That suits a library that allocates, waits, or copies pageable memory.
    ///
    /// Such a call cannot stand under `on_device!`. The later calls of its handle in the same launch
    /// are uncaptured too, unless they are stateless, so that the functions run in order.
    pub fn uncaptured(mut self) -> Self {
        self.is_captured = false;
        self
    }

    /// Declares that the function always issues the same work for the same arguments, so that one
    /// capture is enough. That also helps where like captures differ in bytes that mean nothing.
    pub fn stateless(mut self) -> Self {
        self.is_stateless = true;
        self
    }

    /// Names the node in errors and drawings, instead of after the statement that makes it.
    pub fn named(mut self, name: &'static str) -> Self {
        self.name = Some(name);
        self
    }

    #[inline(always)]
    fn write(self, writer: &mut Writer, kernels: &Kernels, is_in_arm: bool) -> Result<Kind> {
        self.unrecorded.recorded();
        if self.twin.is_none() && kernels.needs_twins() {
            return Err(error!(
                Unsupported,
                "this library call has no twin to run on the host; add `.twin(..)`, \
                 or use `Device::cuda`"
            ));
        }
        let inner = &self.library.0;
        let call: LibraryRunner = run::<H, A>;
        let is_stateless = self.is_stateless;
        // A run of like calls shares an entry, which saves an atomic count for each.
        let is_same = |it: &LibraryHandle| {
            std::ptr::addr_eq(&*it.handle, &**inner)
                && std::ptr::fn_addr_eq(it.call, call)
                && it.is_stateless == is_stateless
        };
        let libraries = &mut writer.resources.libraries;
        if !libraries.last().is_some_and(is_same) {
            libraries.push(LibraryHandle {
                handle: inner.clone(),
                call,
                is_stateless,
            });
        }
        writer.value(&LibraryHeader {
            library: writer.resources.libraries.len() - 1,
            function: self.function as usize,
            twin: self.twin.map_or(0, |twin| twin as usize),
        });
        self.arguments.write(writer, true, &mut |_| ());
        writer.access_object(inner.registration.slot(), Mode::Write);
        // An executable keeps to one handle, so that no graph outlives a handle that it has used.
        writer.plan.shape.pin(inner.id);
        // Captures are made before anything is issued, so one would run ahead of an uncaptured call.
        let follows_uncaptured = writer.uncaptured_handles.contains(&inner.id);
        if !self.is_captured && !follows_uncaptured {
            writer.uncaptured_handles.push(inner.id);
        }
        Ok(Kind::Library {
            is_captured: self.is_captured && (!follows_uncaptured || is_stateless || is_in_arm),
        })
    }
}

#[diagnostic::do_not_recommend]
impl<H: Send + 'static, A: Arguments> Operation for LibraryCall<'_, H, A> {
    #[inline(always)]
    fn record(self, hook: Hook<'_>) -> Node {
        let name = self.name.unwrap_or(hook.name_or("library call"));
        let is_in_arm = hook.is_in_arm();
        let alarm = self.library.0.alarm.get();
        let admitted = alarm.map_or(Ok(()), |it| it.admit(&hook.device().queue));
        hook.emit(
            name,
            #[inline(always)]
            |writer, kernels| {
                admitted?;
                self.write(writer, kernels, is_in_arm)
            },
        )
    }
}

unsafe fn run<H: Send + 'static, A: Arguments>(
    inner: &dyn Any,
    work: &LibraryWork<'_>,
    stream: Option<&CudaStream>,
) -> Result<()> {
    let inner = inner
        .downcast_ref::<Inner<H>>()
        .expect("`record` pairs this function with its handle");
    let function = work.header.function as *const ();
    let twin = work.header.twin as *const ();
    // SAFETY: `LibraryCall::write` took this address from a function of this type.
    let function = unsafe { transmute::<*const (), Issue<H, A>>(function) };
    // SAFETY: likewise, or it is null.
    let twin = unsafe { transmute::<*const (), Option<Twin<H, A>>>(twin) };
    let arguments = A::read(&mut &work.arguments[..]);
    inner.run(|handle| match stream {
        Some(stream) => function(handle, arguments, stream),
        None => twin
            .map(|twin| twin(handle, arguments))
            .ok_or("it has no twin".into()),
    })
}

fn returned(error: BoxedError) -> Error {
    match error.downcast::<cudarc::driver::DriverError>() {
        Ok(error) => Error::from(*error),
        Err(error) => Error::returned(ErrorKind::Driver, error),
    }
}
