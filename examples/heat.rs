//! Heat spreads over a plate that is divided among a two-dimensional grid of ranks.
//!
//! Each rank keeps its tile in one `Vec`, inside a halo of its neighbours' cells. Rows and columns
//! travel as views of that `Vec` while the rank updates the cells that need no halo. At the end,
//! rank 0 checks the plate, bit for bit, against one that it has computed alone.

use std::ops::Range;

use rankwire::{Grid, Result, Tag, View, ViewMut};

/// The plate's rows and columns. The temperature around it is 0.
const PLATE: [usize; 2] = [96, 130];
const STEPS: usize = 100;

/// A message's tag is the way it travels.
const UP: Tag = 0;
const DOWN: Tag = 1;
const LEFT: Tag = 2;
const RIGHT: Tag = 3;

/// Ranges of rows and of columns.
type Area = [Range<usize>; 2];

fn initial(row: usize, column: usize) -> f64 {
    ((row * 31 + column * 17) % 100) as f64
}

/// A cell's next temperature, from its own and its four neighbours'.
fn relax(here: f64, [above, below, left, right]: [f64; 4]) -> f64 {
    here + 0.2 * (above + below + left + right - 4.0 * here)
}

/// A part of the plate, inside a halo that is one cell wide.
struct Tile {
    rows: usize,
    columns: usize,
    cells: Vec<f64>,
    next: Vec<f64>,
}

impl Tile {
    fn new([rows, columns]: Area) -> Self {
        let width = columns.len() + 2;
        let mut cells = vec![0.0; (rows.len() + 2) * width];
        for (i, row) in rows.clone().enumerate() {
            for (j, column) in columns.clone().enumerate() {
                cells[(i + 1) * width + j + 1] = initial(row, column);
            }
        }
        Self { rows: rows.len(), columns: columns.len(), next: cells.clone(), cells }
    }

    fn shape(&self) -> [usize; 2] {
        [self.rows + 2, self.columns + 2]
    }

    fn interior(&self) -> Area {
        [1..self.rows + 1, 1..self.columns + 1]
    }

    fn step(&mut self, grid: &Grid<2>) -> Result<()> {
        let ((above, below), (left, right)) = (grid.shift(0, 1)?, grid.shift(1, 1)?);
        let (shape, whole, h, w) = (self.shape(), self.interior(), self.rows, self.columns);
        let mut next = ViewMut::new(&mut self.next, shape)?;
        let [interior, mut top_halo, mut bottom_halo, mut left_halo, mut right_halo] =
            ViewMut::new(&mut self.cells, shape)?.split([
                whole,
                [0..1, 1..w + 1],
                [h + 1..h + 2, 1..w + 1],
                [1..h + 1, 0..1],
                [1..h + 1, w + 1..w + 2],
            ])?;
        let interior = interior.as_view();
        let (top_row, bottom_row) = (interior.slice([0..1, 0..w])?, interior.slice([h - 1..h, 0..w])?);
        let (left_column, right_column) = (interior.slice([0..h, 0..1])?, interior.slice([0..h, w - 1..w])?);

        // At the plate's edge the neighbour is the null peer, so that halo stays at 0.
        grid.scope(|s| {
            s.irecv(above, DOWN, &mut top_halo)?;
            s.irecv(below, UP, &mut bottom_halo)?;
            s.irecv(left, RIGHT, &mut left_halo)?;
            s.irecv(right, LEFT, &mut right_halo)?;
            s.isend(above, UP, &top_row)?;
            s.isend(below, DOWN, &bottom_row)?;
            s.isend(left, LEFT, &left_column)?;
            s.isend(right, RIGHT, &right_column)?;
            update(interior, [1..h - 1, 1..w - 1], &mut next, 1);
            Ok(())
        })?;

        let cells = View::new(&self.cells, shape)?;
        for rim in [[1..2, 1..w + 1], [h..h + 1, 1..w + 1], [2..h, 1..2], [2..h, w..w + 1]] {
            update(cells, rim, &mut next, 0);
        }
        std::mem::swap(&mut self.cells, &mut self.next);
        Ok(())
    }

    fn step_alone(&mut self) -> Result<()> {
        let (shape, interior) = (self.shape(), self.interior());
        update(View::new(&self.cells, shape)?, interior, &mut ViewMut::new(&mut self.next, shape)?, 0);
        std::mem::swap(&mut self.cells, &mut self.next);
        Ok(())
    }

    fn temperatures(&self) -> Result<View<'_, f64, 2>> {
        View::new(&self.cells, self.shape())?.slice(self.interior())
    }
}

/// Relaxes an area of `old` into `new`, whose indexes are greater by `offset`.
fn update(old: View<'_, f64, 2>, [rows, columns]: Area, new: &mut ViewMut<'_, f64, 2>, offset: usize) {
    for i in rows {
        let (above, row, below, new) = (old.row(i - 1), old.row(i), old.row(i + 1), new.row_mut(i + offset));
        for j in columns.clone() {
            new[j + offset] = relax(row[j], [above[j], below[j], row[j - 1], row[j + 1]]);
        }
    }
}

/// The part of the plate that belongs to the rank at `coords`.
fn area(dims: [usize; 2], coords: [usize; 2]) -> Area {
    [0, 1].map(|d| PLATE[d] * coords[d] / dims[d]..PLATE[d] * (coords[d] + 1) / dims[d])
}

fn main() -> Result<()> {
    let world = rankwire::init()?;
    let grid = world.grid([0, 0], [false, false])?;
    let dims @ [down, across] = grid.dims();
    if down > PLATE[0] || across > PLATE[1] {
        return Err(rankwire::Error::other(format!(
            "{down} by {across} ranks are too many for {PLATE:?} cells"
        )));
    }

    let mut tile = Tile::new(area(dims, grid.coords()));
    for _ in 0..STEPS {
        tile.step(&grid)?;
    }
    let tiles = grid.gather_vecs(0, &tile.temperatures()?)?;

    if grid.rank() == 0 {
        let mut plate = Tile::new(PLATE.map(|len| 0..len));
        for _ in 0..STEPS {
            plate.step_alone()?;
        }
        for (rank, tile) in tiles.iter().enumerate() {
            let expected = plate.temperatures()?.slice(area(dims, [rank / across, rank % across]))?;
            assert!(*tile == expected.to_vec(), "the tile of rank {rank} is wrong");
        }
        let heat: f64 = tiles.iter().flatten().sum();
        println!("heat: ok, {STEPS} steps on {down} by {across} ranks leave a total of {heat:.3}");
    }
    world.finalize()
}
