//! The manual's links lead somewhere, and the README lists every page.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

#[derive(Default)]
struct Page {
    anchors: Vec<String>,
    links: Vec<String>,
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").canonicalize().unwrap()
}

fn pages() -> BTreeMap<PathBuf, Page> {
    let files = [root(), root().join("docs")].into_iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    let paths = files.map(|file| file.unwrap().path()).filter(|path| path.extension() == Some("md".as_ref()));
    paths.map(|path| (path.clone(), read(&fs::read_to_string(path).unwrap()))).collect()
}

fn read(markdown: &str) -> Page {
    let (mut page, mut text) = (Page::default(), String::new());
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::Heading { .. }) => text.clear(),
            Event::Text(part) | Event::Code(part) => text.push_str(&part),
            Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                page.links.push(dest_url.into_string());
            }
            _ => {}
        }
    }
    page
}

/// This is how GitHub names a heading.
fn anchor(heading: &str) -> String {
    heading.to_lowercase().replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "").replace(' ', "-")
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_that_exist() {
    let (pages, mut broken) = (pages(), Vec::new());
    for (path, page) in &pages {
        for link in page.links.iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.parent().unwrap().join(file) };
            let has_anchor = |page: &Page| page.anchors.iter().any(|known| known == anchor);
            let is_whole = |target| anchor.is_empty() || pages.get(&target).is_some_and(has_anchor);
            if !target.canonicalize().is_ok_and(is_whole) {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn the_readme_links_to_every_page() {
    let (pages, readme) = (pages(), root().join("README.md"));
    let linked = Vec::from_iter(pages[&readme].links.iter().map(|link| root().join(link)));
    let unlinked = Vec::from_iter(pages.keys().filter(|path| **path != readme && !linked.contains(path)));
    assert_eq!(unlinked, [&readme; 0]);
}
