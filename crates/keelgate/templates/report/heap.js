// A priority queue.

/** @template T */
export class Heap {
  /** @type {T[]} */
  #items = [];
  #compare;

  /** @param {(a: T, b: T) => number} compare */
  constructor(compare) {
    this.#compare = compare;
  }

  /** @param {T} item */
  push(item) {
    const items = this.#items;
    let at = items.length;
    for (; at > 0 && this.#compare(item, items[(at - 1) >> 1]) < 0; at = (at - 1) >> 1) {
      items[at] = items[(at - 1) >> 1];
    }
    items[at] = item;
  }

  /** Takes out the least. */
  pop() {
    const items = this.#items;
    const [least, last] = [items.at(0), items.pop()];
    if (last === undefined || !items.length) return least;
    let at = 0;
    for (let child = 1; child < items.length; at = child, child = 2 * child + 1) {
      if (child + 1 < items.length && this.#compare(items[child + 1], items[child]) < 0) child++;
      if (this.#compare(items[child], last) >= 0) break;
      items[at] = items[child];
    }
    items[at] = last;
    return least;
  }
}
