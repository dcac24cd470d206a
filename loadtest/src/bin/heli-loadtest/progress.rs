use std::time::{Duration, Instant};

use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};

const LINE_PAUSE: Duration = Duration::from_secs(30);

/// A bar on a terminal. In a log, such as a Job's, a line now and then.
pub(crate) struct Progress {
    bar: ProgressBar,
    last_line: Option<Instant>,
}

impl Progress {
    pub(crate) fn start(label: String, done: u32, total: u32) -> Self {
        let style =
            ProgressStyle::with_template("{msg:10} {wide_bar} {human_pos}/{human_len}  {eta} left");
        let bar = ProgressBar::new(total.into())
            .with_style(style.expect("a valid template"))
            .with_message(label)
            .with_position(done.into())
            .with_finish(ProgressFinish::AndClear);
        bar.reset_eta();
        Self { bar, last_line: None }
    }

    pub(crate) fn reach(&mut self, done: u32) {
        let Self { bar, last_line } = self;
        bar.set_position(done.into());
        if bar.is_hidden() && last_line.is_none_or(|line| line.elapsed() > LINE_PAUSE) {
            let [done, total] = [done.into(), bar.length().unwrap_or(0)].map(HumanCount);
            eprintln!(
                "{}: {done} of {total}, after {}",
                bar.message(),
                HumanDuration(bar.elapsed())
            );
            *last_line = Some(Instant::now());
        }
    }
}
