//! Checks that the manual hangs together. Its code runs as doctests of `tile-dsl`.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::package::{Package, Workspace};
use crate::process::root;

fn pages() -> Vec<PathBuf> {
    let files = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

/// A page without its blocks of code.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let kept = heading.trim_start_matches('#').trim().chars().filter(|&c| c.is_alphanumeric() || " -_".contains(c));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in pages().into_iter().chain([root().join("README.md")]) {
        let text: String = prose(&page).split('`').step_by(2).collect();
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || prose(&target).lines().any(|line| line.starts_with('#') && anchor(line) == heading);
            if !(target.exists() && (heading.is_empty() || has_heading())) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_lists_every_page() {
    let readme = prose(&root().join("README.md"));
    for page in pages() {
        let link = format!("](docs/{}) |", page.file_name().unwrap().display());
        assert!(readme.contains(&link), "add {} to the README's table", page.display());
    }
}

#[test]
fn the_architecture_lists_each_published_crate_with_its_dependencies() {
    let map = prose(&root().join("docs/architecture.md"));
    for package in Workspace::read().unwrap().published() {
        let row = map.lines().find(|line| line.starts_with(&format!("| `{}` |", package.name)));
        let listed = row.unwrap_or_else(|| panic!("{} has no row", package.name)).split('|').nth(3).unwrap();
        assert_eq!(listed.trim(), our_dependencies(&package).join(", "), "for {}", package.name);
    }
}

fn our_dependencies(package: &Package) -> Vec<&str> {
    let is_for_users = |dependency: &&Value| dependency["kind"].is_null();
    let dependencies = package.fields["dependencies"].as_array().unwrap().iter().filter(is_for_users);
    dependencies.filter_map(|dependency| dependency["name"].as_str()?.strip_prefix("tile-")).collect()
}
