//! Borrowed data cannot outlive its scope, or be touched within it.
#![allow(warnings)]

use starpu::prelude::*;

fn handle_escapes(rt: &Runtime, data: &mut [f32]) {
    let mut kept = None;
    rt.scope(|scope| {
        kept = Some(scope.register(data));
        Ok(())
    });
}

fn data_dies_first(rt: &Runtime) {
    rt.scope(|scope| {
        let mut data = vec![0.0f32; 4];
        scope.register(&mut data[..]);
        Ok(())
    });
}

fn data_is_touched(rt: &Runtime, data: &mut [f32]) {
    rt.scope(|scope| {
        scope.register(&mut data[..]);
        data[0] = 1.0;
        Ok(())
    });
}

fn closure_borrows_outside_a_scope(rt: &Runtime) {
    let count = std::sync::atomic::AtomicU32::new(0);
    rt.submit(Task::closure((), |()| _ = count.load(std::sync::atomic::Ordering::Relaxed)));
}

fn main() {}
