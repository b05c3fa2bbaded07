//! Views, rearrangements, sources and statements. Each view is of a computed array, so that it is an expression's.

use anyhow::Result;
use tile_dsl::prelude::*;

use super::{Sheet, cases};

pub fn all(sheet: Sheet<'_>) -> Result<()> {
    rearrangements(sheet.of("i32"))?;
    statements(sheet.of("i32"))?;
    sources(sheet.of("source"))
}

fn rearrangements(sheet: Sheet<'_>) -> Result<()> {
    let (cube, matrix) = (sheet.input::<i32, 3>("cube")?, sheet.input::<i32, 2>("x")?);
    let (indices, places) = (sheet.input::<i32, 1>("indices")?, sheet.input::<i32, 3>("places")?);
    let (c, m) = (&cube + 1, !&matrix);
    cases!(sheet:
        t = c.t(),
        permute = c.permute([1, 2, 0]),
        slice = c.slice((1..4, 5.., ..11)),
        empty_slice = c.slice((.., 3..3, ..)),
        step = c.step(1, 3),
        reverse = c.reverse(2),
        at = c.at(2),
        index_axis = c.index_axis(1, 30),
        reshape = c.reshape([19, 185]),
        reshape_of_a_transpose = c.t().reshape([37, 95]) * 2,
        broadcast = c.slice((.., ..1, ..)).broadcast([2, 5, 3, 19]),
        spread = m.spread(Axis::<1>),
        get = c.get([4, 36, 7]),
        row = m.row(5),
        column = m.column(70),
        repeat = c.repeat(3, Axis::<1>),
        repeat_whole = c.repeat_whole(3, Axis::<2>),
        pad = c.pad([(1, 0), (2, 3), (0, 4)], -7),
        concatenate = c.concatenate(cube.slice((.., ..4, ..)), Axis::<1>),
        concatenate_all = m.concatenate_all((0..6).map(|part| m.slice((.., ..part)) ^ part as i32), Axis::<1>),
        take = c.take(&indices, Axis::<1>),
        take_along = c.take_along(&places, Axis::<2>),
    );
    for k in [-100, -44, -3, 0, 1, 40, 71] {
        sheet.keep(&format!("diagonal_{k}"), m.diagonal(k))?;
        sheet.keep(&format!("diagonal_matrix_{k}"), m.row(0).diagonal_matrix(k))?;
        sheet.keep(&format!("shift_0_{k}"), m.shift(k, 9, Axis::<0>))?;
        sheet.keep(&format!("shift_1_{k}"), m.shift(k, 9, Axis::<1>))?;
        sheet.keep(&format!("roll_0_{k}"), m.roll(k, Axis::<0>))?;
        sheet.keep(&format!("roll_1_{k}"), m.roll(k, Axis::<1>))?;
    }
    Ok(())
}

fn statements(sheet: Sheet<'_>) -> Result<()> {
    let (x, row) = (sheet.input::<i32, 2>("x")?, sheet.input::<i32, 1>("row")?);
    let case = |name, change: &dyn Fn(&mut Array<i32, 2>) -> Result<(), Error>| {
        let mut copy = x.eval()?;
        change(&mut copy)?;
        sheet.keep_array(name, &copy)
    };
    case("assign", &|to| to.assign(&row))?;
    case("assign_add", &|to| to.assign_add(&row * 3))?;
    case("assign_sub", &|to| to.assign_sub(x.reverse(0)))?;
    case("assign_to_a_view", &|to| to.view_mut().step(0, 2).reverse(1).assign(&row))?;
    case("update_by_a_transpose", &|to| to.slice_mut((.., ..45)).update(|to| to.t() + to * 2))?;
    case("update_by_a_shift", &|to| to.update(|to| to.roll(1, Axis::<1>) - to))?;
    case("update_by_a_reduction", &|to| to.update(|to| to - to.max_along(Axis::<0>)))?;
    case("assign_to_an_overlap", &|to| {
        let to = to.cell();
        to.slice((1.., ..)).assign_add(to.slice((..44, ..)))
    })?;
    case("sequential", &|to| {
        let to = to.cell();
        Evaluation::sequential()
            .assign_add(to, &row)
            .assign(to.at(3), to.sum_along(Axis::<0>))
            .assign_sub(to, to.at(3))
            .launch()
    })?;
    case("independent", &|to| {
        let (top, bottom) = to.view_mut().split_at(0, 20);
        Evaluation::independent().assign(top, &row).assign_sub(bottom, 5).launch()
    })
}

fn sources(sheet: Sheet<'_>) -> Result<()> {
    let (device, shape, seed) = (sheet.device, [37, 19], 0x0123_4567_89ab_cdef_u64);
    cases!(sheet:
        full = device.full(shape, -2.5f32),
        arange = device.arange::<i64>(1003),
        arange_of_floats = device.arange::<f32>(1003),
        linspace = device.linspace(0.3f64, 7.1, 1003),
        linspace_of_one = device.linspace(0.3f64, 7.1, 1),
        identity = device.identity::<f32>(67),
        random_bits = device.random_bits::<u32, 2>(shape, seed),
        random_uniform = device.random_uniform::<f32, 2>(shape, seed),
        random_normal = device.random_normal::<f32, 2>(shape, seed),
    );
    Ok(())
}
