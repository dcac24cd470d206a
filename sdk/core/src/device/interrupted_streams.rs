//! What becomes of a device's streams when it loses its consent, or its slot.

use heli_crypto::Canonical;
use heli_task::StreamPlan;

use crate::Device;
use crate::saved::Stream;

impl Device {
    /// Erases what the streams have not sent, because consent was withdrawn.
    pub(crate) fn pause_streams(&mut self) {
        for stream in &mut self.streams {
            stream.erase_unsent();
            stream.is_paused = true;
        }
    }

    /// Passes over the ticks without consent, so that no zeros are made up for them.
    pub(crate) fn resume_streams(&mut self, now: u64) {
        self.change_streams(|stream, plan| {
            stream.next_tick = stream.next_tick.max(plan.tick_at(now).unwrap_or(0));
        });
    }

    /// Gives each stream new keys from its next window on, because the device will get another slot.
    ///
    /// It is for a population whose decryptor cannot tell that two slots are one device. An aggregator
    /// could otherwise have the device give the same keys again and again, and count each reading as often.
    pub(crate) fn rekey_streams(&mut self) {
        // An earlier stream would take the id of the one that replaced it.
        let all = self.streams.clone();
        self.streams.retain(|stream| {
            !all.iter()
                .any(|other| other.task == stream.task && other.generation > stream.generation)
        });
        self.change_streams(|stream, plan| {
            stream.erase_unsent();
            stream.seed =
                Canonical::new("next stream seed").bytes(&stream.seed).digest().0[..16].into();
            stream.generation += 1;
            stream.is_started = false;
            stream.is_paused = true;
            stream.next_tick = stream.next_tick.next_multiple_of(plan.window);
            stream.first_tick = stream.next_tick;
        });
    }

    fn change_streams(&mut self, change: impl Fn(&mut Stream, &StreamPlan)) {
        for task in &self.config.tasks {
            let Ok(plan) = task.definition().plan() else { continue };
            for stream in self.streams.iter_mut().filter(|stream| stream.task == task.digest().0) {
                change(stream, plan);
            }
        }
    }
}

impl Stream {
    fn erase_unsent(&mut self) {
        self.pending.clear();
        self.proved.clear();
        self.recorded.clear();
        // Its window's charge may be cancelled with them.
        self.charged_window = None;
    }
}
