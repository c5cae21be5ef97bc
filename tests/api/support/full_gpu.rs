//! An application's kernel that leaves no room for any other, until the host lets it end.

use super::cuda::{driver, driver_output, keep_busy, new_stream, synchronize};
use super::*;

/// One thread passes the host's flag on to the others, whose loads would otherwise clog the link.
const SOURCE: &std::ffi::CStr = c".version 7.0 .target sm_70 .address_size 64
    .visible .entry wait(.param .u64 on_host, .param .u64 on_device) {
        .reg .b64 %host, %device, %end, %now;
        .reg .b32 %flag, %id;
        .reg .pred %first, %again;
        ld.param.u64 %host, [on_host];
        ld.param.u64 %device, [on_device];
        mov.u32 %id, %ctaid.x;
        mov.u32 %flag, %tid.x;
        or.b32 %id, %id, %flag;
        setp.eq.u32 %first, %id, 0;
        mov.u64 %end, %globaltimer;
        add.u64 %end, %end, 10000000000;
    again:
        nanosleep.u32 100000;
        @%first ld.volatile.global.u32 %flag, [%host];
        @%first st.volatile.global.u32 [%device], %flag;
        ld.volatile.global.u32 %flag, [%device];
        mov.u64 %now, %globaltimer;
        setp.eq.u32 %again, %flag, 0;
        setp.lt.and.u64 %again, %now, %end, %again;
        @%again bra again;
        ret;
    }";

/// What it takes to fill the current context's GPU.
pub struct GpuFiller {
    stream: usize,
    /// The kernel and its flags. The double has none.
    kernel: Option<(usize, [Buffer; 2])>,
}

impl GpuFiller {
    pub fn new() -> Self {
        let kernel = is_on_real_driver().then(|| {
            let module = driver_output("cuModuleLoadData", &[SOURCE.as_ptr() as usize]);
            let function =
                driver_output("cuModuleGetFunction", &[module, c"wait".as_ptr() as usize]);
            (function, [Memory::Pinned, Memory::Device].map(|memory| Buffer::new(memory, 4)))
        });
        Self { stream: new_stream(false), kernel }
    }

    /// Runs `body` while the GPU is full. On a real one, this fails if that takes ten seconds.
    pub fn during(&self, body: impl FnOnce()) {
        const MULTIPROCESSORS: usize = 16;
        const THREADS_ON_EACH: usize = 39;
        let Some((function, flags)) = self.kernel else {
            let guards = (fault::hold("running kernel", 0), keep_busy(self.stream));
            body();
            drop(guards);
            return driver("cuCtxSynchronize", &[]);
        };
        flags.iter().for_each(|flag| flag.fill(&[0; 4]));
        let [count, threads] = [MULTIPROCESSORS, THREADS_ON_EACH]
            .map(|attribute| driver_output("cuDeviceGetAttribute", &[attribute, 0]));
        let arguments = flags.each_ref().map(|flag| &raw const flag.address);
        let (blocks, arguments) = (count * (threads / 512), arguments.as_ptr() as usize);
        driver("cuLaunchKernel", &[function, blocks, 1, 1, 512, 1, 1, 0, self.stream, arguments]);
        body();
        unsafe { (flags[0].address as *mut u32).write_volatile(1) };
        synchronize(self.stream);
        assert_eq!(flags[1].bytes(), [1, 0, 0, 0], "the kernel has given up");
        driver("cuCtxSynchronize", &[]);
    }
}
