//! The examples of `docs/statistics.md`.

use std::fs;
use std::path::Path;

use crate::{Desk, stdout};

#[test]
fn every_example_prints_what_the_guide_shows() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let guide = fs::read_to_string(root.join("docs/statistics.md")).unwrap();
    let examples = root.join("examples/statistics");
    let (desk, mut run) = (Desk::new(), 0);
    for block in guide.split("```console\n$ try ").skip(1) {
        let (name, shown) = block.split_once("```").unwrap().0.split_once('\n').unwrap();
        let task = fs::read_to_string(examples.join(name).with_extension("toml")).unwrap();
        desk.write("task.toml", &task);
        let mut demo = desk.heli("demo --task task.toml --input");
        let printed = stdout(demo.arg(examples.join("devices.csv")).output().unwrap());
        match task.contains("epsilon") {
            true => assert_eq!(printed.lines().next(), shown.lines().next()),
            false => assert_eq!(printed, shown),
        }
        run += 1;
    }
    assert_eq!(run + 1, examples.read_dir().unwrap().count());
}
