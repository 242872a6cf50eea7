// Lays an acyclic graph out in columns, from left to right.

const COLUMN_GAP = 56;
const ROW_GAP = 26;

/**
 * Boxes have a `width` and a `height`, and each comes after those that feed it. Edges have `from`, `to` and an `order`
 * among those that leave the same box. A box's `overhang` is room kept free to its right.
 * Gives each box `x` and `y`, and each edge `via`: a lane in each column it skips.
 */
export function arrange(boxes, edges) {
  for (const box of boxes) {
    box.column = Math.max(-1, ...edges.filter((edge) => edge.to === box).map((edge) => edge.from.column)) + 1;
    box.sources = [];
  }
  const last = Math.max(...boxes.map((box) => box.column));
  for (const box of boxes) if (box.isLast) box.column = last;
  const columns = Array.from({ length: last + 1 }, (_, index) => boxes.filter((box) => box.column === index));
  for (const edge of edges) {
    let source = { box: edge.from, order: edge.order };
    edge.via = [];
    for (let column = edge.from.column + 1; column < edge.to.column; column++) {
      const lane = { width: 0, height: 4, sources: [source] };
      columns[column].push(lane);
      edge.via.push(lane);
      source = { box: lane, order: 0 };
    }
    edge.to.sources.push(source);
  }

  let x = 0;
  for (const column of columns) {
    const width = Math.max(...column.map((box) => box.width));
    for (const box of column) Object.assign(box, { x, width });
    stack(column);
    x += width + Math.max(...column.map((box) => box.overhang ?? 0)) + COLUMN_GAP;
  }
  const all = columns.flat();
  const top = Math.min(...all.map((box) => box.y));
  for (const box of all) box.y -= top;
  return { width: x - COLUMN_GAP, height: Math.max(...all.map((box) => box.y + box.height)) };
}

const mean = (values) => values.reduce((a, b) => a + b, 0) / (values.length || 1);

/** Puts each box as near as it can be to level with its sources, which keeps crossings few. */
function stack(column) {
  for (const box of column) box.level = mean(box.sources.map(({ box, order }) => box.y + box.height / 2 + order));
  column.sort((a, b) => a.level - b.level);
  let floor = -Infinity;
  for (const box of column) {
    box.y = Math.max(floor, box.level - box.height / 2);
    floor = box.y + box.height + ROW_GAP;
  }
  const drift = mean(column.map((box) => box.y + box.height / 2 - box.level));
  for (const box of column) box.y -= drift;
}
