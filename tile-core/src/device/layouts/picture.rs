//! Draws a layout as an SVG.

use std::fmt;

use super::{Holder, TileLayout};

const CELL_WIDTH: usize = 40;
const CELL_HEIGHT: usize = 20;
/// Room for the numbers of the rows.
const LEFT: usize = 44;
/// Room for the caption and the numbers of the columns.
const TOP: usize = 64;
/// The caption needs this much.
const MIN_WIDTH: usize = 600;
/// A tile of one row is wrapped like text, at so many elements.
const WRAP: usize = 16;
const WARPS_IN_A_LINE: usize = 8;

pub(super) struct Picture<'a>(pub &'a TileLayout);

impl fmt::Display for Picture<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layout = self.0;
        let elements: usize = layout.shape.iter().product();
        let last = layout.shape.iter().copied().rfind(|&extent| extent > 1).unwrap_or(1);
        let (columns, row_step) = if last == elements { (last.min(WRAP), WRAP) } else { (last, 1) };
        let (rows, warps) = (elements / columns, 1usize << layout.warps.len());
        let key_top = TOP + rows * CELL_HEIGHT + CELL_HEIGHT / 2;
        let width = MIN_WIDTH.max(LEFT + columns * CELL_WIDTH + 8);
        let height = key_top + warps.div_ceil(WARPS_IN_A_LINE) * CELL_HEIGHT + 8;

        write!(f, r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" "#)?;
        writeln!(f, r#"viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="11" text-anchor="middle">"#)?;
        writeln!(f, r#"<rect width="{width}" height="{height}" fill="white"/>"#)?;
        let (title, spread) = (layout.title(), layout.spread());
        writeln!(f, r#"<text x="8" y="18" text-anchor="start" font-size="14">{title}, {spread}</text>"#)?;
        let which = if layout.copies() > 1 { " of its first holder" } else { "" };
        writeln!(f, r#"<text x="8" y="36" text-anchor="start">Each element shows the lane:register{which}.</text>"#)?;

        let corner = |row: usize, column: usize| (LEFT + column * CELL_WIDTH, TOP + row * CELL_HEIGHT);
        // Two shades outline what each lane holds, by changing at its smallest step across and its smallest step down.
        let steps = || layout.lanes.iter().map(|&step| step as usize).filter(|&step| step != 0);
        let (across, down) = (steps().filter(|&step| step < columns), steps().filter(|&step| step >= columns));
        let checkers = across.min().unwrap_or(0) | down.min().unwrap_or(0);
        for column in 0..columns {
            label(f, (corner(0, column).0, TOP - CELL_HEIGHT), format_args!("{column}"))?;
        }
        for row in 0..rows {
            label(f, (LEFT - CELL_WIDTH, corner(row, 0).1), format_args!("{}", row * row_step))?;
            for column in 0..columns {
                let Holder { warp, lane, register } = layout.holder(row * columns + column);
                let fill = Colour { warp, is_dark: ((row * columns + column) & checkers).count_ones() % 2 == 1 };
                cell(f, corner(row, column), fill, format_args!("{lane}:{register}"))?;
            }
        }
        label(f, (LEFT - CELL_WIDTH, key_top), format_args!("warp"))?;
        for warp in 0..warps {
            let (x, y) = (LEFT + warp % WARPS_IN_A_LINE * CELL_WIDTH, key_top + warp / WARPS_IN_A_LINE * CELL_HEIGHT);
            cell(f, (x, y), Colour { warp: warp as u32, is_dark: true }, format_args!("{warp}"))?;
        }
        writeln!(f, "</svg>")
    }
}

fn cell(f: &mut fmt::Formatter<'_>, (x, y): (usize, usize), fill: Colour, text: fmt::Arguments<'_>) -> fmt::Result {
    write!(f, r#"<rect x="{x}" y="{y}" width="{}" height="{}" fill="{fill}"/>"#, CELL_WIDTH - 1, CELL_HEIGHT - 1)?;
    label(f, (x, y), text)
}

fn label(f: &mut fmt::Formatter<'_>, (x, y): (usize, usize), text: fmt::Arguments<'_>) -> fmt::Result {
    writeln!(f, r#"<text x="{}" y="{}">{text}</text>"#, x + CELL_WIDTH / 2, y + CELL_HEIGHT * 7 / 10)
}

struct Colour {
    warp: u32,
    is_dark: bool,
}

impl fmt::Display for Colour {
    /// Steps of the golden angle keep any number of hues apart.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "hsl({},70%,{}%)", (210 + self.warp * 137) % 360, if self.is_dark { 76 } else { 90 })
    }
}
