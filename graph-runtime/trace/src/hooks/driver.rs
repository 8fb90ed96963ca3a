//! The driver's hooks: every call of cudarc's safe layer that takes part in a stream's order.

use super::{SUCCESS, Status, WAS_ASKED, destroying, held};
use crate::allocator::may_be_block;
use crate::events;
use crate::registry::{
    Slot, defer, for_each_session, hold, hold_stream, in_own_run, is_legacy, slots,
};
use crate::session::Session;
use crate::transfers;
use graph_runtime::__private::RawConfig;
use graph_runtime::cudarc::driver::sys::{self, CUevent, CUfunction, CUresult, CUstream};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;

const MISSING: Status = CUresult::CUDA_ERROR_NOT_FOUND as Status;
const OUT_OF_MEMORY: Status = CUresult::CUDA_ERROR_OUT_OF_MEMORY as Status;
const REFUSED: Status = CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED as Status;
const DEFAULT_STREAM: CUstream = null_mut();

type Pointer = *mut c_void;

/// Makes a call after the stream's deferred work.
fn in_order(name: &'static str, stream: CUstream, real: impl FnOnce() -> Status) -> Status {
    held(hold_stream(name, stream), name, REFUSED, real)
}

/// Defers a call if the stream's session takes it, and otherwise makes it in order.
fn deferred(
    name: &'static str,
    stream: CUstream,
    real: impl FnOnce() -> Status,
    take: impl FnOnce(&mut Session) -> Option<Status>,
) -> Status {
    defer(stream, take).unwrap_or_else(|| in_order(name, stream, real))
}

/// Has any session that is to record the event do so now. `except` is a stream to leave alone.
fn settle(name: &'static str, event: CUevent, except: CUstream) {
    if events::MAY_BE_PENDING.load(Relaxed) {
        let is_pending = |it: &mut Session| it.events.pending.contains(&event);
        let concerns = |it: &Slot| !it.has_stream(except) && it.visit(is_pending) == Some(true);
        hold(name, concerns);
    }
}

/// The driver has got a block back, or has given its address to someone else.
fn forget_block(address: u64) {
    if may_be_block(address) {
        for_each_session(|session| session.allocator.forget(address));
    }
}

/// Allocates from the driver, if need be with the memory that the sessions have cached.
///
/// # Safety
/// `real` writes an address to `output` when it succeeds.
unsafe fn allocate(output: *mut u64, real: impl Fn() -> Status) -> Status {
    let mut status = real();
    if status == OUT_OF_MEMORY {
        let own = slots().filter(|slot| slot.can_submit());
        own.for_each(|slot| _ = slot.visit(Session::release_cache));
        status = real();
    }
    if status == SUCCESS {
        // SAFETY: by the caller's promise.
        forget_block(unsafe { output.read() });
    }
    status
}

hooks! {
    real, NAME;

    // The calls that a session can take.

    fn cuLaunchKernel(
        function: CUfunction, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32,
        block_z: u32, shared_bytes: u32, stream: CUstream, arguments: *mut Pointer, extra: *mut Pointer,
    ) {
        let grid = [grid_x, grid_y, grid_z];
        let block = [block_x, block_y, block_z];
        let config = RawConfig { grid, block, shared_bytes, ..RawConfig::default() };
        let argument = |index| (!arguments.is_null()).then(|| arguments.add(index).read().cast_const());
        // The driver is left to refuse a bad launch, at once and with its own code.
        deferred(NAME, stream, real, |it| it.add(function, |raw| Some([raw.call(function, config, argument)?])))
    }

    fn cuMemcpyHtoDAsync_v2(to: u64, from: *const u8, bytes: usize, stream: CUstream) {
        let source = std::ptr::slice_from_raw_parts(from, bytes);
        deferred(NAME, stream, real, |it| it.add(NAME, |raw| transfers::upload(raw, to, source)))
    }

    fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: CUstream) {
        deferred(NAME, stream, real, |it| it.add(NAME, |raw| Some([transfers::copy(raw, to, from, bytes)?])))
    }

    fn cuMemsetD8Async(to: u64, value: u8, bytes: usize, stream: CUstream) {
        let pattern = u32::from_ne_bytes([value; 4]);
        deferred(NAME, stream, real, |it| it.add(NAME, |raw| Some([transfers::fill(raw, to, pattern, bytes)?])))
    }

    fn cuMemAllocAsync(output: *mut u64, bytes: usize, stream: CUstream) {
        deferred(NAME, stream, || allocate(output, real), |session| {
            output.write(session.allocate(bytes)?);
            Some(SUCCESS)
        })
    }

    fn cuMemFreeAsync(address: u64, stream: CUstream) {
        // The tracer may move to another thread, and so to another stream, until its slot is locked.
        let takes_back = |slot: &Slot| {
            let take = |it: &mut Session| slot.has_stream(stream) && it.allocator.give_back(address).is_some();
            slot.has_stream(stream) && slot.visit(take) == Some(true)
        };
        if may_be_block(address) && slots().any(takes_back) {
            return SUCCESS;
        }
        forget_block(address);
        deferred(NAME, stream, real, |session| {
            session.is_capturing.then(|| session.released.push(address))?;
            Some(SUCCESS)
        })
    }

    fn cuEventCreate(output: *mut CUevent, flags: u32) {
        let create = || {
            let status = real();
            if status == SUCCESS {
                events::note_flags(output.read(), flags);
            }
            status
        };
        let new = || (create() == SUCCESS).then(|| output.read());
        if flags == events::PLAIN && let Some(event) = in_own_run(|it| it.events.take(new)) {
            output.write(event);
            return SUCCESS;
        }
        events::note_foreign_use();
        create()
    }

    fn cuEventDestroy_v2(event: CUevent) {
        if in_own_run(|session| session.events.recycle(event)).is_some() {
            return SUCCESS;
        }
        if events::MAY_BE_PENDING.load(Relaxed) {
            for_each_session(|session| _ = session.events.pending.remove(&event));
        }
        real()
    }

    fn cuEventRecord(event: CUevent, stream: CUstream) {
        settle(NAME, event, stream);
        let record_now = || {
            events::note_foreign_use();
            real()
        };
        deferred(NAME, stream, record_now, |session| {
            (!events::is_special(event)).then(|| session.record_later(event))?
        })
    }

    fn cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: u32) {
        settle(NAME, event, stream);
        // The event's work has been issued, so it does no harm if the deferred work follows it too.
        deferred(NAME, stream, real, |session| match session.events.needs_wait(event) {
            true => Some(session.ahead(real)),
            false => Some(SUCCESS),
        })
    }

    // Captures: the program sees only its own.

    fn cuStreamIsCapturing(stream: CUstream, status: *mut sys::CUstreamCaptureStatus) {
        WAS_ASKED.store(true, Relaxed);
        if is_legacy(stream) {
            return in_order(NAME, stream, real);
        }
        deferred(NAME, stream, real, |session| {
            status.write(sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE);
            session.is_capturing.then_some(SUCCESS)
        })
    }

    fn cuStreamBeginCapture_v2(stream: CUstream, mode: sys::CUstreamCaptureMode) {
        in_order(NAME, stream, || {
            for_each_session(|session| session.is_deferring &= session.stream != stream);
            real()
        })
    }

    // The calls that follow one stream's deferred work.

    fn cuStreamSynchronize(stream: CUstream) { in_order(NAME, stream, real) }
    fn cuStreamQuery(stream: CUstream) { in_order(NAME, stream, real) }
    fn cuMemcpyDtoHAsync_v2(to: Pointer, from: u64, bytes: usize, stream: CUstream) { in_order(NAME, stream, real) }
    fn cuMemcpyAsync(to: u64, from: u64, bytes: usize, stream: CUstream) { in_order(NAME, stream, real) }
    fn cuMemcpy2DAsync_v2(copy: Pointer, stream: CUstream) { in_order(NAME, stream, real) }
    fn cuMemcpy3DAsync_v2(copy: Pointer, stream: CUstream) { in_order(NAME, stream, real) }
    fn cuMemcpyPeerAsync(to: u64, to_context: Pointer, from: u64, from_context: Pointer, bytes: usize, stream: CUstream) {
        in_order(NAME, stream, real)
    }
    fn cuMemAllocFromPoolAsync(output: *mut u64, bytes: usize, pool: Pointer, stream: CUstream) {
        in_order(NAME, stream, || allocate(output, real))
    }
    fn cuMemPrefetchAsync_v2(address: u64, bytes: usize, to: sys::CUmemLocation, flags: u32, stream: CUstream) {
        in_order(NAME, stream, real)
    }
    fn cuStreamAttachMemAsync(stream: CUstream, address: u64, bytes: usize, flags: u32) { in_order(NAME, stream, real) }
    fn cuLaunchHostFunc(stream: CUstream, function: sys::CUhostFn, data: Pointer) { in_order(NAME, stream, real) }
    fn cuLaunchCooperativeKernel(
        function: CUfunction, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32,
        block_z: u32, shared_bytes: u32, stream: CUstream, arguments: *mut Pointer,
    ) {
        in_order(NAME, stream, real)
    }
    fn cuGraphLaunch(executable: Pointer, stream: CUstream) { in_order(NAME, stream, real) }
    fn cuGraphUpload(executable: Pointer, stream: CUstream) { in_order(NAME, stream, real) }

    fn cuMemcpyDtoH_v2(to: Pointer, from: u64, bytes: usize) { in_order(NAME, DEFAULT_STREAM, real) }
    fn cuMemcpyHtoD_v2(to: u64, from: Pointer, bytes: usize) { in_order(NAME, DEFAULT_STREAM, real) }
    fn cuMemcpyDtoD_v2(to: u64, from: u64, bytes: usize) { in_order(NAME, DEFAULT_STREAM, real) }
    fn cuMemsetD8_v2(to: u64, value: u8, bytes: usize) { in_order(NAME, DEFAULT_STREAM, real) }

    fn cuEventSynchronize(event: CUevent) {
        settle(NAME, event, DEFAULT_STREAM);
        real()
    }
    fn cuEventQuery(event: CUevent) {
        settle(NAME, event, DEFAULT_STREAM);
        real()
    }

    // The calls that concern all streams.

    fn cuCtxSynchronize() { in_order(NAME, DEFAULT_STREAM, real) }
    fn cuMemAlloc_v2(output: *mut u64, bytes: usize) { allocate(output, real) }
    fn cuMemFreeHost(pointer: Pointer) { destroying(NAME, real) }

    fn cuMemFree_v2(address: u64) {
        forget_block(address);
        destroying(NAME, real)
    }

    fn cuModuleUnload(module: sys::CUmodule) {
        destroying(NAME, move || {
            for_each_session(Session::forget_kernels);
            real()
        })
    }

    // A load can take longer than other threads wait for a session.
    fn cuModuleLoadData(module: Pointer, image: Pointer) {
        let _hold = hold(NAME, Slot::is_on_this_thread);
        real()
    }

    // A deferred launch may need more shared memory than the function is about to be allowed.
    fn cuFuncSetAttribute(function: CUfunction, attribute: sys::CUfunction_attribute, value: i32) {
        let _hold = hold(NAME, Slot::can_submit);
        real()
    }
}
