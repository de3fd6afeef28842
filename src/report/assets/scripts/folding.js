// Which ranges of a sequence are drawn as one box. A piece is {start, end}: one item, or a fold of several.

const shortestRun = 4;
/** A graph or a fold of this size is shown whole. */
const smallGraph = 60;
/** The most pieces that one fold, or the whole graph, opens into. */
const mostPieces = 260;
const mostChunks = 40;
/** Beyond this, layout takes seconds, so older folds close again. */
const mostVisible = 600;

export const isFold = (piece) => piece.end - piece.start > 1;

const isStriking = (item) => item.isRefused || item.endsStage || item.tensor;
/** Both are plain, or part of one cure. */
const areRoutine = (a, b) => !isStriking(a) && !isStriking(b) && a.cures === b.cures;
const areAlike = (a, b) =>
  areRoutine(a, b) || (a.kind === b.kind && [a, b].every((item) => isStriking(item) || item.cures));

function singles(start, end) {
  return Array.from({ length: end - start }, (_, index) => ({ start: start + index, end: start + index + 1 }));
}

/** The longest ranges in which each item goes with the one before. */
function runs(items, { start, end }, together) {
  const found = [];
  for (let position = start; position < end; position++) {
    if (position > start && together(items[position - 1], items[position])) found.at(-1).end++;
    else found.push({ start: position, end: position + 1 });
  }
  return found;
}

function foldRuns(items, range, belong) {
  const together = (a, b) => a.band === b.band && belong(a, b);
  return runs(items, range, together).flatMap((run) =>
    run.end - run.start >= shortestRun ? [run] : singles(run.start, run.end),
  );
}

/** For each position, how many items before it are read at it or later. */
function widths(items) {
  const lastUse = items.map((item) => item.position);
  for (const item of items) {
    for (const source of item.sources) lastUse[source.position] = item.position;
  }
  const width = new Int32Array(items.length + 1);
  for (const [position, last] of lastUse.entries()) {
    width[position + 1]++;
    width[last + 1]--;
  }
  for (let position = 1; position < width.length; position++) width[position] += width[position - 1];
  return width;
}

/** Pieces of about `length` items. They end where the graph is narrowest, which is between its blocks. */
function chunks({ start, end }, length, width) {
  const pieces = [];
  let from = start;
  while (end - from > 1.5 * length) {
    let to = from + Math.ceil(0.5 * length);
    for (let position = to; position < from + 1.4 * length; position++) {
      if (width[position] <= width[to]) to = position;
    }
    pieces.push({ start: from, end: to });
    from = to;
  }
  return [...pieces, { start: from, end }];
}

export class Folding {
  #items;
  #width;
  #root;
  /** The oldest first. */
  #opened = new Set();

  constructor(items) {
    this.#items = items;
    this.#width = widths(items);
    this.#root = { start: 0, end: items.length };
    this.reset();
  }

  /** Folds what is unremarkable, but leaves something to look at. */
  reset() {
    this.#opened.clear();
    const folds = this.visible().filter(({ start, end }) => end - start > smallGraph);
    let room = smallGraph - this.visible().length;
    for (const fold of folds.sort((a, b) => b.end - b.start - (a.end - a.start))) {
      room -= this.#pieces(fold).length - 1;
      if (room < 0) break;
      this.#opened.add(fold);
    }
  }

  visible(parent = this.#root) {
    return this.#pieces(parent).flatMap((piece) => (this.#opened.has(piece) ? this.visible(piece) : [piece]));
  }

  open(fold) {
    this.#openOnly(this.#path(fold.start).filter((piece) => piece.end - piece.start >= fold.end - fold.start));
  }

  /** Opens the folds around a position. Returns whether there were any. */
  reveal(position) {
    const path = this.#path(position);
    const hidden = path.some((fold) => !this.#opened.has(fold));
    if (hidden) this.#openOnly(path);
    return hidden;
  }

  #openOnly(path) {
    for (const fold of path) this.#opened.add(fold);
    for (const fold of this.#opened) {
      if (!path.includes(fold) && this.visible().length > mostVisible) this.#opened.delete(fold);
    }
  }

  /** The folds that hold a position, the outermost first. */
  #path(position, parent = this.#root) {
    const piece = this.#pieces(parent).find(({ end }) => position < end);
    return isFold(piece) ? [piece, ...this.#path(position, piece)] : [];
  }

  #pieces(range) {
    range.pieces ??= this.#split(range);
    return range.pieces;
  }

  #split(range) {
    const size = range.end - range.start;
    if (size <= smallGraph) return singles(range.start, range.end);
    for (const belong of [areRoutine, areAlike]) {
      const pieces = foldRuns(this.#items, range, belong);
      if (pieces.length > 1 && pieces.length <= mostPieces) return pieces;
    }
    const bands = runs(this.#items, range, (a, b) => a.band === b.band);
    const length = Math.max(size / mostChunks, smallGraph / 2);
    return (bands.length <= mostPieces / 2 ? bands : [range]).flatMap((band) => chunks(band, length, this.#width));
  }
}
