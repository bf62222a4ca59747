//! Handles are shared between threads.

use std::sync::Barrier;

use kernpak::DType;
use kernpak_conformance::{Needs, Outcome, SLOW, another, kernel, load, on_each_device, stepped, suite};

const THREADS: u32 = 8;

/// Starts `work` on many new threads at once, each with its number.
pub fn together(work: impl Fn(u32) -> Outcome + Sync) -> Outcome {
    let (start, work) = (&Barrier::new(THREADS as usize), &work);
    std::thread::scope(|scope| {
        let spawn = |number| {
            scope.spawn(move || {
                start.wait();
                work(number)
            })
        };
        let threads: Vec<_> = (0..THREADS).map(spawn).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("no panic"))
    })
}

#[test]
fn threads_share_a_stream_and_a_kernel_that_is_not_built_yet() {
    on_each_device(Needs::BASELINE, |device| {
        let (module, stream) = (load(device, suite())?, device.stream()?);
        together(|number| {
            let (step, x) = (module.kernel("step")?, device.upload(&[number; 8])?);
            for add in 0..100 {
                step.launch(&stream, (&x, &x, add + number, 0))?;
                if add % 40 == number {
                    stream.synchronize()?;
                }
            }
            assert_eq!(x.read::<u32>()?, [stepped(number, number..number + 100); 8]);
            Ok(())
        })
    });
}

#[test]
fn threads_with_their_own_streams_take_turns_at_one_buffer() {
    on_each_device(Needs::BASELINE, |device| {
        let (step, x) = (kernel(device, "step")?, device.upload(&[1_u32; 64])?);
        together(|_| {
            let stream = device.stream()?;
            // Equal steps give one result in any order, unless two overlap.
            Ok((0..40).try_for_each(|_| step.launch(&stream, (&x, &x, 1, 500)))?)
        })?;
        assert_eq!(x.read::<u32>()?, [stepped(1, [1; 40 * THREADS as usize]); 64]);
        Ok(())
    });
}

#[test]
fn a_reader_never_sees_half_of_a_write() {
    on_each_device(Needs::BASELINE, |device| {
        let (step, x) = (kernel(device, "step")?, device.upload(&[0_u32; 1024])?);
        together(|number| {
            let (stream, y) = (device.stream()?, device.empty(DType::U32, &[1024])?);
            for round in 0..20_u32 {
                match number % 4 {
                    0 => step.launch(&stream, (&x, &x, 1, 100))?,
                    1 => x.write(&[round; 1024])?,
                    _ => {
                        step.launch(&stream, (&x, &y, 0, 100))?;
                        let seen = y.read::<u32>()?;
                        assert_eq!(seen, [seen[0]; 1024]);
                    }
                }
            }
            Ok(())
        })
    });
}

#[test]
fn threads_create_and_drop_everything_at_once() {
    on_each_device(Needs::BASELINE, |device| {
        let (step, tally) = (kernel(device, "step")?, kernel(device, "tally")?);
        together(|number| {
            for round in 0..10 {
                let (stream, x) = (device.stream()?, device.empty(DType::U32, &[64 + round])?);
                let y = device.empty(DType::U32, x.shape())?;
                tally.launch(&stream, (&x, number, SLOW / 50, 0))?;
                step.launch(&stream, (&x, &y, round, 0))?;
                let download = stream.download(&y, device.host_buffer(y.byte_len())?)?;
                drop((x, y, stream));
                if round == number as usize {
                    device.synchronize()?;
                }
                assert_eq!(download.wait()?.as_slice::<u32>(), vec![3 * number + round as u32; 64 + round]);
            }
            Ok(())
        })
    });
}

/// A stream shows its number, and a device keeps half a megabyte for each number that it has given out.
#[test]
fn streams_that_come_and_go_on_many_threads_take_each_others_places() {
    on_each_device(Needs::BASELINE, |device| {
        let device = another(device)?;
        together(|_| {
            for _ in 0..1000 {
                let shown = format!("{:?}", device.stream()?);
                let number: u32 = shown.split(['(', ' ']).nth(1).ok_or("no number")?.parse()?;
                assert!(number <= 4 * THREADS, "{shown}");
            }
            Ok(())
        })
    });
}
