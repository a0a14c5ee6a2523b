// A paged list that keeps a snapshot of its initial order. Its rows stay up to date, but a new order
// is applied only on request, so that paging repeats no row and no row moves under a click.
import { getJson, getNonEmptyEntries, postJson } from "./api.js";
import { h } from "./dom.js";
import { formatCount, renderDownloadLink, renderEmptyState, renderMutedText } from "./components.js";

const MIN_KEY_COUNT = 300;
const MAX_KEY_COUNT = 1e6; // the largest `limit` that /api/order accepts
const orderSnapshots = new Map();

export const discardListOrders = () => orderSnapshots.clear();
export const getPageOffset = (route, offsetParam = "offset") => Math.max(Number.parseInt(route.params[offsetParam]) || 0, 0);

// Return a button that offers `label`, a change to a list. It is invisible while `label` is falsy.
export const renderUpdateButton = (label, onclick) =>
  h("button", { type: "button", class: "offer", key: "offer", disabled: !label, onclick }, label || "Update list");

// Show the first page of the list that `offsetParam` pages, once its order has been discarded.
export function showNewOrder(route, offsetParam = "offset") {
  if (getPageOffset(route, offsetParam)) location.hash = route.buildUrl({ [offsetParam]: null });
  else dispatchEvent(new Event("rearranged"));
}

// Return one page of a list: `content`, which shows `rowCount` rows, with links to the adjacent pages.
// The links precede the rows for the keyboard, and the style sheet shows them below.
export function renderPage(route, { offsetParam = "offset", pageSize, rowCount, totalCount, hasNextPage }, content) {
  const offset = getPageOffset(route, offsetParam);
  const renderPageLink = (label, targetOffset) =>
    h("a", { class: "button", key: label, href: route.buildUrl({ [offsetParam]: targetOffset || null }) }, label);
  if (offset && !rowCount) return renderEmptyState("This page is past the end of the list. ", renderPageLink("Go to its start", 0));
  return h("div", { class: "page", "data-pages": offsetParam },
    (offset > 0 || hasNextPage) && h("div", { class: "row pager", key: "pager" },
      renderMutedText(`${formatCount(offset + 1)}–${formatCount(offset + rowCount)}${totalCount == null ? "" : ` of ${formatCount(totalCount)}`}`),
      offset > 0 && renderPageLink("Previous", Math.max(offset - pageSize, 0)),
      hasNextPage && renderPageLink("Next", offset + pageSize)),
    h("div", {}, content));
}

// Create the list `listName` of the route's incident. `offsetParam` names the URL parameter that has
// its page offset. With `reorderLabel`, only a change to the page is offered, under that label.
export function createStableList(route, listName, filters = {}, { pageSize = 15, offsetParam = "offset", reorderLabel } = {}) {
  const listQuery = Object.fromEntries(getNonEmptyEntries({ incident: route.params.incident, list: listName, ...filters }));
  const snapshotKey = JSON.stringify(listQuery);
  const offset = getPageOffset(route, offsetParam);
  const endOffset = offset + pageSize;
  if (!route.keepsListOrder) orderSnapshots.delete(snapshotKey);
  let rows, snapshot, updateLabel;

  // Fetch the current order and the rows of the snapshot's page, and set `updateLabel` if they differ.
  async function load() {
    const previousOrder = orderSnapshots.get(snapshotKey);
    const currentOrder = await getJson("order",
      { ...listQuery, limit: Math.min(Math.max(MIN_KEY_COUNT, 2 * endOffset, previousOrder?.keys.length ?? 0), MAX_KEY_COUNT) });
    const order = previousOrder?.keys.length ? previousOrder : currentOrder;
    const knownKeys = new Set(order.keys);
    const addedKeys = currentOrder.keys.filter((key) => !knownKeys.has(key));
    if (order.more && order.keys.length <= endOffset)
      Object.assign(order, { keys: [...order.keys, ...addedKeys.splice(0)], more: currentOrder.more });
    const keys = order.keys.slice(offset, endOffset);
    const fetchedRows = keys.length ? await postJson("rows", { ...listQuery, keys }) : [];
    if (orderSnapshots.get(snapshotKey) !== previousOrder) return load(); // the snapshot changed during the requests
    orderSnapshots.set(snapshotKey, (snapshot = order));
    rows = fetchedRows;
    const isReordered = currentOrder.keys.slice(0, endOffset).some((key, index) => key !== order.keys[index])
      || currentOrder.keys.length < Math.min(endOffset, order.keys.length);
    updateLabel = addedKeys.length && !reorderLabel ? `Show ${formatCount(addedKeys.length)} new` : isReordered && (reorderLabel ?? "Update list");
  }

  // Discard the snapshot, and show the first page in the current order.
  function applyNewOrder() {
    orderSnapshots.delete(snapshotKey);
    showNewOrder(route, offsetParam);
  }

  return {
    load,
    get rows() { return rows; },
    renderUpdateButton: () => renderUpdateButton(updateLabel, applyNewOrder),
    renderDownloadLink: () => renderDownloadLink("list.csv", { ...listQuery, excel: true }, "CSV"),
    render: (renderRows, emptyMessage) => renderPage(route, {
      offsetParam, pageSize, rowCount: rows.length,
      totalCount: snapshot.more ? snapshot.total : snapshot.keys.length,
      hasNextPage: snapshot.more || endOffset < snapshot.keys.length,
    }, rows.length ? renderRows(rows) : renderEmptyState(emptyMessage)),
  };
}
