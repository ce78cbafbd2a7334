// Keeps a page current, and adds the keys. The server renders everything.

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
/** @type {EventSource | undefined} */
let source;
/** @type {Element | undefined} What the server last sent. */
let latest;
/** Whether a part of it was held back, because the reader has selected the text that it replaces. */
let isBehind = false;
/** @type {Range | undefined} The selected text. Asking the selection itself after a change would lay out the page. */
let selected;
/** @type {number | undefined} */
let silence;
/** The server sends something every three seconds. */
const LONGEST_SILENCE = 15_000;

/** @param {Node} node */
const idOf = (node) => (node instanceof Element ? node.id : "");

/** @param {Node} node */
function isHeld(node) {
  const held = !!selected?.intersectsNode(node);
  isBehind ||= held;
  return held;
}

/**
 * Changes only what differs. A node that stays keeps its focus, selection and scroll position.
 * @param {Node} old
 * @param {Node} next
 */
function patch(old, next) {
  if (old.isEqualNode(next)) return;
  if (!(old instanceof Element && next instanceof Element)) {
    if (!isHeld(old)) old.nodeValue = next.nodeValue;
    return;
  }
  // Rewriting an open list of options would close it.
  if (old.matches("select:focus")) return;
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const wanted = new Set(Array.from(next.childNodes, idOf));
  for (const child of [...old.childNodes]) if (idOf(child) && !wanted.has(idOf(child)) && !isHeld(child)) child.remove();
  const known = new Map(Array.from(old.children, (child) => [child.id, child]));
  let cursor = old.firstChild;
  for (const child of next.childNodes) {
    // What is new goes before the nodes that stay only because they are selected.
    const isNew = idOf(child) && !known.has(idOf(child));
    while (!isNew && cursor && idOf(cursor) && !wanted.has(idOf(cursor))) cursor = cursor.nextSibling;
    const alike = cursor && !idOf(cursor) && cursor.nodeName === child.nodeName ? cursor : undefined;
    const same = idOf(child) ? known.get(idOf(child)) : alike;
    if (same) patch(same, child);
    // What lies before a node that stays is dropped, since moving that node would take its focus.
    if (same && cursor && cursor.compareDocumentPosition(same) & Node.DOCUMENT_POSITION_FOLLOWING) {
      while (cursor && cursor !== same) cursor = drop(cursor);
    }
    if (same && same === cursor) cursor = same.nextSibling;
    else old.insertBefore(same?.parentNode ? same : child.cloneNode(true), cursor);
  }
  while (cursor) cursor = drop(cursor);
}

/**
 * @param {ChildNode} node
 * @returns {ChildNode | null} the node after it
 */
function drop(node) {
  const after = node.nextSibling;
  if (!isHeld(node)) node.remove();
  return after;
}

const rows = () => Array.from(main.querySelectorAll("a.row, summary.row"), (row) => /** @type {HTMLElement} */ (row));
const focusedRow = () => rows().findIndex((row) => row === document.activeElement);

function show() {
  if (!latest) return;
  const log = main.querySelector(".log");
  const follows = !log || log.scrollHeight - log.scrollTop - log.clientHeight < 4;
  const row = focusedRow();
  const selection = getSelection();
  selected = selection && !selection.isCollapsed ? selection.getRangeAt(0) : undefined;
  isBehind = false;
  patch(main, latest);
  document.body.toggleAttribute("data-paused", isBehind);
  if (row >= 0 && focusedRow() < 0) rows().slice(0, row + 1).pop()?.focus({ preventScroll: true });
  if (follows && !isBehind) main.querySelector(".log")?.scrollTo(0, Number.MAX_SAFE_INTEGER);
}

// A tunnel that has died, or a process that is stopped, leaves the connection open.
function expectMore() {
  clearTimeout(silence);
  silence = setTimeout(() => {
    document.body.dataset.link = "lost";
    connect();
  }, LONGEST_SILENCE);
}

// A browser allows few connections to one address, so a hidden tab gives up its own.
function connect() {
  source?.close();
  clearTimeout(silence);
  if (document.hidden) {
    delete document.body.dataset.link;
    return;
  }
  expectMore();
  source = new EventSource(`/live${location.pathname.replace(/\/$/, "")}${location.search}`);
  source.onerror = () => (document.body.dataset.link = "lost");
  source.addEventListener("beat", expectMore);
  source.onmessage = (/** @type {MessageEvent<string>} */ event) => {
    expectMore();
    document.body.dataset.link = "live";
    latest = new DOMParser().parseFromString(JSON.parse(event.data), "text/html").body.children[0];
    show();
  };
}

/** @param {Event} event */
function filter(event) {
  const form = event.target instanceof Element && event.target.closest("form");
  if (!form) return;
  event.preventDefault();
  const pairs = Array.from(new FormData(form), ([name, value]) => [name, String(value)]);
  const query = new URLSearchParams(pairs.filter(([, value]) => value)).toString();
  history.replaceState(null, "", location.pathname + (query && `?${query}`));
  connect();
}

/** @param {KeyboardEvent} event */
function press(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target instanceof HTMLSelectElement) return;
  const search = document.getElementById("search");
  const at = focusedRow();
  /** @param {number} step */
  const move = (step) => () => (rows()[at + step] ?? (step < 0 ? search : null))?.focus();
  /** @type {Record<string, (() => void) | false>} */
  const keys =
    event.target === search
      ? { ArrowDown: move(1), Enter: move(1), Escape: () => search?.blur() }
      : {
          "/": () => (search ? search.focus() : location.assign("/work#search")),
          j: move(1),
          k: move(-1),
          ArrowDown: at >= 0 && move(1),
          ArrowUp: at >= 0 && move(-1),
          o: () => location.assign("/"),
          w: () => location.assign("/work"),
          p: () => location.assign("/plan"),
          u: () => location.assign("/usage"),
        };
  const action = keys[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}

document.addEventListener("input", filter);
document.addEventListener("submit", filter);
document.addEventListener("keydown", press);
document.addEventListener("selectionchange", () => isBehind && show());
document.addEventListener("visibilitychange", connect);
connect();
