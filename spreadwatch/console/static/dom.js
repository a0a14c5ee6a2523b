// Creates DOM nodes, and patches the page in place. Strings are only ever inserted as text nodes,
// so a post cannot inject markup.

const SVG_TAGS = new Set(["svg", "line", "circle", "rect"]);
const EVENT_HANDLERS = ["onclick", "onchange", "oninput", "onsubmit"];

// Create a `tag` element, hyperscript style. `key` identifies it across renders, and `drawChart` is a
// callback that draws its content. Attributes and children that are null or false are omitted.
export function h(tag, { key, drawChart, ...attributes } = {}, ...children) {
  const node = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  Object.assign(node, { key, drawChart });
  for (const [name, value] of Object.entries(attributes)) {
    if (EVENT_HANDLERS.includes(name)) node[name] = value;
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false && child !== ""));
  return node;
}

// Update `node` in place to match `source`. Existing nodes are reused, so they keep their focus,
// selection, scroll position and typed text.
function patchNode(node, source) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== source.data) node.data = source.data;
    return;
  }
  node.drawChart = source.drawChart;
  if (source.drawChart) return; // the callback owns the node's content
  // The browser sets `open`, and `patchPage` sets `style` on keyed nodes.
  const isRemovableAttribute = (name) => name !== "open" && !(name === "style" && node.key != null);
  for (const { name } of [...node.attributes]) if (isRemovableAttribute(name) && !source.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of source.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  for (const name of EVENT_HANDLERS) node[name] = source[name];
  if (node.type === "checkbox") node.checked = source.checked;
  else if (node.nodeName === "INPUT" && node.value !== source.value) node.value = source.value;
  const selectedIndex = source.selectedIndex;
  patchChildren(node, [...source.childNodes]);
  if (node.nodeName === "SELECT" && node.selectedIndex !== selectedIndex) node.selectedIndex = selectedIndex;
}

// Make the children of `parent` match `sourceNodes`, reusing those with the same tag and key.
function patchChildren(parent, sourceNodes) {
  const unmatchedByIdentity = Map.groupBy(parent.childNodes, getNodeIdentity);
  const nodes = sourceNodes.map((source) => {
    const existing = unmatchedByIdentity.get(getNodeIdentity(source))?.shift();
    if (existing) patchNode(existing, source);
    return existing ?? source;
  });
  for (const node of [...unmatchedByIdentity.values()].flat()) node.remove();
  // Moving a node drops its focus, so the focused node stays, and the others move around it.
  const fixedNode = nodes.find((node) => node.contains(document.activeElement));
  nodes.forEach((node, index) => {
    if (node !== fixedNode) return parent.childNodes[index] === node || parent.insertBefore(node, parent.childNodes[index] ?? null);
    while (parent.childNodes[index] !== node) parent.append(parent.childNodes[index]);
  });
}

const getNodeIdentity = (node) => `${node.nodeName} ${node.key ?? ""}`;

let pointerPosition;
for (const eventType of ["pointermove", "pointerdown"]) addEventListener(eventType, (event) => (pointerPosition = [event.clientX, event.clientY]));

// Patch `root` to show `nodes`, and draw its charts. To avoid layout shifts, keyed blocks keep their
// height as a minimum, and the page scrolls so that the element under the pointer stays in position.
export function patchPage(root, nodes) {
  const blocks = [...root.querySelectorAll("section, article")].filter((node) => node.key != null);
  const heights = blocks.map((node) => node.getBoundingClientRect().height);
  const anchor = (pointerPosition || scrollY > 0) && document.elementFromPoint(...(pointerPosition ?? [innerWidth / 2, innerHeight / 2]));
  const anchorTop = anchor && anchor.getBoundingClientRect().top;
  patchChildren(root, [...h("div", {}, nodes).childNodes]);
  for (const node of root.querySelectorAll(".chart")) node.drawChart(node);
  blocks.filter((node, index) => node.getBoundingClientRect().height < heights[index] - 0.5).forEach((node) => {
    node.style.minHeight = `${heights[blocks.indexOf(node)]}px`;
  });
  if (anchor && root.contains(anchor)) scrollBy(0, anchor.getBoundingClientRect().top - anchorTop);
}

// Remove the minimum heights that `patchPage` set under `root`.
export function releaseMinHeights(root) {
  for (const node of root.querySelectorAll("section, article")) node.style.minHeight = "";
}
