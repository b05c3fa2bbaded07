//! Pins the compile error for each kind of mistake. `TRYBUILD=overwrite cargo test -p ui-tests` refreshes the text.

use std::fs;
use std::path::Path;

#[test]
fn errors_are_as_recorded() {
    let cases = trybuild::TestCases::new();
    // With a passing case, trybuild builds as well as checks, and so the rules in `const` blocks fire.
    cases.pass("tests/pass/*.rs");
    cases.compile_fail("tests/fail/*.rs");
}

/// Holds refreshed text to the standard that the recorded text met.
#[test]
fn each_mistake_gives_one_error_at_its_line() {
    let paths = fs::read_dir("tests/fail").unwrap().map(|entry| entry.unwrap().path());
    let cases: Vec<_> = paths.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect();
    assert!(!cases.is_empty());
    for case in cases {
        let source = fs::read_to_string(&case).unwrap();
        let marks = (1..).zip(source.lines()).filter_map(|(line, text)| Some((line, text.split_once("// mistake")?.1)));
        let (line, remark) = marks.last().expect("the mistake is marked");
        // rustc reports an extent that it cannot infer once for each bound on it, so such a case says how often.
        let expected = remark.split(' ').find_map(|word| word.parse().ok()).unwrap_or(1);
        let report = fs::read_to_string(case.with_extension("stderr")).unwrap();
        let case = case.display();
        assert_eq!(report.lines().filter(|line| line.starts_with("error")).count(), expected, "{case}");
        // A rule in a `const` block fails in the library, and rustc names the user's call in a note.
        let place = report.lines().find(|line| line.contains("--> tests/")).unwrap_or_default();
        assert!(place.contains(&format!(".rs:{line}:")), "{case} is reported at{place}");
    }
}

/// Builds and runs one program three times, with one folder of tuning results.
#[test]
fn e25_a_rebuild_keeps_a_saved_result_until_a_called_function_is_edited() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("rebuild");
    let (program, cache) = (folder.join("main.rs"), folder.join("cache"));
    _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    for (body, values, trials) in [("x + 1.0", [2.0, 3.0], 2), ("x + 1.0", [2.0, 3.0], 0), ("x - 1.0", [0.0, 1.0], 2)] {
        let source = format!(
            "use tile_dsl::prelude::*;

            #[device]
            fn called(x: Tile_1<f32, 2>) -> Tile_1<f32, 2> {{ {body} }}

            #[kernel]
            fn caller(x: &mut Tensor_1<f32, 2>) {{ x.store(called(x.load())); }}

            fn main() -> Result<(), Error> {{
                let (mut x, mut trials) = (Device::cpu().upload([2], &[1.0, 2.0])?, 0);
                let tuning = tune!(warps in [1, 2] => caller(x.partition()).warps(warps));
                tuning.cache_in({cache:?}).on_progress(|_| trials += 1).launch()?;
                assert_eq!((x.to_vec()?, trials), (vec!{values:?}, {trials}));
                Ok(())
            }}"
        );
        fs::write(&program, source).unwrap();
        trybuild::TestCases::new().pass(&program);
    }
}
