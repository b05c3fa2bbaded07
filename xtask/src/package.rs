//! Installs the product as a user would: from a git URL, and from the files that `cargo package` makes.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::process::{cargo, json, root, text};

const PRODUCT: &str = "tile-dsl";
const FIELDS: [&str; 6] = ["description", "keywords", "categories", "readme", "license", "rust_version"];
const FILES: [&str; 3] = ["README.md", "LICENSE-APACHE", "LICENSE-MIT"];
const DEVICES: [&str; 3] = ["cpu", "sim:sm_80", "sim:sm_90a"];

/// What `cargo metadata` says.
#[derive(Deserialize)]
pub struct Workspace {
    packages: Vec<Package>,
    target_directory: PathBuf,
}

#[derive(Deserialize)]
pub struct Package {
    pub name: String,
    version: String,
    /// The registries that it may go to. `None` is any.
    publish: Option<Vec<String>>,
    features: BTreeMap<String, Value>,
    #[serde(flatten)]
    pub fields: BTreeMap<String, Value>,
}

/// Builds the README's program both ways, from the working tree, and runs it on each device that needs no GPU.
pub fn check() -> Result<()> {
    let workspace = Workspace::read()?;
    let (work, outside) = (workspace.target_directory.join("package-check"), tempfile::tempdir()?);
    let published = workspace.published();
    published.iter().try_for_each(Package::check_metadata)?;
    let product = published.iter().find(|package| package.name == PRODUCT).context("tile-dsl is not published")?;

    let url = format!("file://{}", commit_working_tree(&work.join("repository"))?.display());
    let from_git = format!("{PRODUCT} = {{ git = {url:?} }}\n");
    run_program(&outside.path().join("from-git"), &from_git, &work, &published)?;
    println!("from a git URL: the README's program runs on {}", DEVICES.join(", "));

    let mut package = cargo();
    package.args(["package", "--quiet", "--no-verify", "--allow-dirty", "--target-dir"]).arg(&work);
    text(package.args(published.iter().flat_map(|package| ["--package", &package.name])))?;
    // With every feature, so that each crate is built.
    let (version, features) = (&product.version, Vec::from_iter(product.features.keys()));
    let mut from_crates =
        format!("{PRODUCT} = {{ version = {version:?}, features = {features:?} }}\n[patch.crates-io]\n");
    for package in &published {
        let folder = package.unpack(&work.join("package"), outside.path())?;
        from_crates += &format!("{} = {{ path = {folder:?} }}\n", package.name);
    }
    run_program(&outside.path().join("from-crates"), &from_crates, &work, &published)?;
    println!("from {} .crate files: the README's program runs on {}", published.len(), DEVICES.join(", "));
    Ok(())
}

impl Workspace {
    pub fn read() -> Result<Workspace> {
        json(cargo().args(["metadata", "--no-deps", "--format-version", "1"]))
    }

    pub fn published(self) -> Vec<Package> {
        self.packages.into_iter().filter(|package| package.publish.is_none()).collect()
    }
}

impl Package {
    fn check_metadata(&self) -> Result<()> {
        let is_empty = |value: &Value| value.is_null() || value.as_array().is_some_and(Vec::is_empty);
        let missing: Vec<_> = FIELDS.iter().filter(|&&field| self.fields.get(field).is_none_or(is_empty)).collect();
        ensure!(missing.is_empty(), "{} lacks {missing:?}: give it those, or `publish = false`", self.name);
        let documents_features = self.fields["metadata"]["docs"]["rs"]["all-features"] == true;
        let advice = "set `all-features = true` under `[package.metadata.docs.rs]`";
        ensure!(
            self.features.is_empty() || documents_features,
            "docs.rs would miss features of {}: {advice}",
            self.name
        );
        Ok(())
    }

    /// Unpacks its `.crate` file, and returns the folder.
    fn unpack(&self, from: &Path, into: &Path) -> Result<PathBuf> {
        let stem = format!("{}-{}", self.name, self.version);
        text(Command::new("tar").arg("-xzf").arg(from.join(format!("{stem}.crate"))).arg("-C").arg(into))?;
        let folder = into.join(&stem);
        for file in FILES {
            let is_same = fs::read(folder.join(file)).ok() == Some(fs::read(root().join(file))?);
            ensure!(is_same, "{stem}.crate lacks the root's {file}: link it, with `ln -s ../{file} {}`", self.name);
        }
        Ok(folder)
    }
}

/// Makes a repository whose one commit is the working tree, which may differ from `HEAD`.
fn commit_working_tree(repository: &Path) -> Result<&Path> {
    if repository.exists() {
        fs::remove_dir_all(repository)?;
    }
    fs::create_dir_all(repository)?;
    let git = |arguments: &str| {
        let mut git = Command::new("git");
        git.current_dir(root()).env("GIT_DIR", repository).env_remove("GIT_INDEX_FILE");
        // Cargo keeps a checkout of each commit, so one tree should always give the same one.
        for role in ["AUTHOR", "COMMITTER"] {
            let values = [("NAME", "xtask"), ("EMAIL", "xtask@localhost"), ("DATE", "2000-01-01T00:00:00Z")];
            git.envs(values.map(|(key, value)| (format!("GIT_{role}_{key}"), value)));
        }
        text(git.args(arguments.split(' ')))
    };
    git("init --quiet --bare --initial-branch=main")?;
    git("--work-tree=. add --all")?;
    git("--work-tree=. commit --quiet --no-verify --no-gpg-sign --message=package-check")?;
    Ok(repository)
}

/// Makes a package in `folder` from the README's program and these dependencies, and runs a debug build of it.
fn run_program(folder: &Path, dependencies: &str, work: &Path, ours: &[Package]) -> Result<()> {
    let readme = fs::read_to_string(root().join("README.md"))?;
    let program = readme.split("```").find_map(|block| block.strip_prefix("rust\n"));
    fs::create_dir_all(folder.join("src"))?;
    fs::write(folder.join("src/main.rs"), program.context("the README has no Rust")?)?;
    let header = "[package]\nname = \"newcomer\"\nedition = \"2024\"\n[workspace]\n[profile.dev]\ndebug = false\n";
    fs::write(folder.join("Cargo.toml"), format!("{header}[dependencies]\n{dependencies}"))?;
    // Other people's crates keep the versions that the workspace has tested, and are built once for both programs.
    fs::copy(root().join("Cargo.lock"), folder.join("Cargo.lock"))?;
    let in_folder = |task: &str| {
        let mut command = cargo();
        command.current_dir(folder).args([task, "--quiet"]);
        command.env("CARGO_TARGET_DIR", work).env("CARGO_INCREMENTAL", "0");
        command
    };
    for device in DEVICES {
        let ran = text(in_folder("run").env("TILE_DEVICE", device));
        ran.with_context(|| format!("the README's program failed on {device}, with {dependencies}"))?;
    }
    // Ours come from a new place each time, so their builds would only pile up.
    let lock = fs::read_to_string(folder.join("Cargo.lock"))?;
    let built = ours.iter().map(|package| &*package.name).filter(|name| lock.contains(&format!("name = {name:?}")));
    text(in_folder("clean").args(built.chain(["newcomer"]).flat_map(|name| ["--package", name])))?;
    Ok(())
}
