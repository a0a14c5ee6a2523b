// The card in which a person reads a claim's threads, ticks some, and gives them one verdict.
import { getJson, postJson } from "../api.js";
import { renderUnseenVerdicts, renderVerdictControls } from "../controls.js";
import { RULING_LABELS, getCurrentRuling, renderAuthor, renderThreadState } from "../decisions.js";
import { h } from "../dom.js";
import { getDraft, setDraft } from "../drafts.js";
import { getPageOffset, renderPage, renderUpdateButton, showNewOrder } from "../list.js";
import { getGroupLabel, openSelection } from "../selection.js";
import { formatCount, formatQuantity, formatTime, renderCard, renderRow, renderTag, renderViewLink } from "../components.js";
import { renderReply, renderRootPost } from "./posts.js";

const THREADS_PER_PAGE = 50;
const MAX_INLINE_POSTS = 40;

// Create the card for the route's claim. `load` takes the claim's threads, each with its `verdicts`, and
// the latest verdict that a person has made on any of them.
export function createWordingsCard(route) {
  const { incident, claim: claimId } = route.params;
  const subject = ["claim", incident, claimId];
  const [selection, offset] = [openSelection(subject), getPageOffset(route)];
  const getExpandedKey = (threadId) => ["expanded", incident, threadId];
  let needsReset = !route.keepsListOrder || selection.listedIds.length === 0;
  let threads, lastVerdict, pageRows, repliesByThreadId;

  async function loadReplies(threadId) {
    const listQuery = { incident, list: "conversation", of: threadId };
    const { keys } = await getJson("order", { ...listQuery, limit: MAX_INLINE_POSTS });
    return [threadId, await postJson("rows", { ...listQuery, keys: keys.filter((postId) => postId !== threadId) })];
  }

  async function load(newThreads, newLastVerdict) {
    if (needsReset) selection.reset(newThreads, newLastVerdict);
    needsReset = false;
    const keys = selection.listedIds.slice(offset, offset + THREADS_PER_PAGE);
    const [rows, ...replies] = await Promise.all([postJson("rows", { incident, list: "claim-threads", of: claimId, keys }),
      ...keys.filter((threadId) => getDraft(getExpandedKey(threadId))).map(loadReplies)]);
    [threads, lastVerdict, pageRows, repliesByThreadId] = [newThreads, newLastVerdict, rows, new Map(replies)];
  }

  function showNewThreads() {
    selection.reset(threads, lastVerdict);
    showNewOrder(route);
  }

  function renderThreadRow(row, isTicked, isLeftOut) {
    const isExpanded = Boolean(getDraft(getExpandedKey(row.id)));
    function toggleTick({ target }) {
      selection.setTicked([row], target.checked);
      dispatchEvent(new Event("changed"));
    }
    function toggleReplies() {
      setDraft(getExpandedKey(row.id), isExpanded ? undefined : true);
      dispatchEvent(new Event("rearranged"));
    }
    return h("article", { class: "member", key: row.id },
      h("input", { type: "checkbox", "aria-label": `Include thread ${row.id}`, checked: isTicked, onchange: toggleTick }),
      h("div", { class: "stack" }, renderRootPost(incident, row),
        renderRow(renderThreadState(row), isLeftOut && renderTag("left out of the last verdict"),
          row.posts > 1 && h("button", { type: "button", class: "link", key: "replies", "aria-expanded": String(isExpanded), onclick: toggleReplies }, "Replies"),
          renderViewLink("thread", { incident, thread: row.id }, `Thread, ${formatQuantity(row.posts, "post")}`)),
        isExpanded && h("div", { key: "replies" }, repliesByThreadId.get(row.id)?.map((reply) => renderReply(incident, reply)),
          row.posts > MAX_INLINE_POSTS && renderViewLink("thread", { incident, thread: row.id }, "Read the rest"))));
  }

  // Return a checkbox that ticks or unticks all of `groupThreads`, and then lists the ticked first.
  function renderGroupCheckbox(label, groupThreads, listedThreads, tickedIds) {
    const tickedCount = groupThreads.filter((thread) => tickedIds.has(thread.id)).length;
    function toggleGroup({ target }) {
      selection.setTicked(groupThreads, target.checked);
      selection.sortThreads(listedThreads);
      showNewOrder(route);
    }
    return h("label", { class: "group", key: label }, h("input", { type: "checkbox", checked: tickedCount === groupThreads.length, onchange: toggleGroup }),
      `${label} (${formatCount(tickedCount)} of ${formatCount(groupThreads.length)})`);
  }

  // Return sentences that say what a verdict button will act on, and what it will replace.
  function describeTickedThreads(tickedThreads) {
    if (!tickedThreads.length) return "Tick the threads that one verdict should cover.";
    const pageIds = new Set(pageRows.map((row) => row.id));
    const offPageCount = tickedThreads.filter((thread) => !pageIds.has(thread.id)).length;
    const replacedCounts = [...Map.groupBy(tickedThreads.filter(getCurrentRuling), getCurrentRuling)]
      .map(([ruling, judgedThreads]) => `${RULING_LABELS[ruling]} on ${formatCount(judgedThreads.length)}`);
    return [`One verdict for the ${formatQuantity(tickedThreads.length, "ticked thread")}`, offPageCount > 0 && `, ${formatCount(offPageCount)} of them on other pages`, ". ",
      replacedCounts.length ? `It replaces ${replacedCounts.join(" and ")}.` : "Untick any that says something else."];
  }

  function render() {
    const [listedIds, tickedIds] = [new Set(selection.listedIds), selection.tickedIds];
    const listedThreads = threads.filter((thread) => listedIds.has(thread.id));
    const tickedThreads = listedThreads.filter((thread) => tickedIds.has(thread.id));
    const leftOutIds = new Set(threads.filter((thread) => thread.left_out && !thread.denial).map((thread) => thread.id));
    const groups = Map.groupBy(listedThreads, (thread) => getGroupLabel(thread, Boolean(lastVerdict)));
    const [arrivedCount, newCount] = [threads.length - listedThreads.length, threads.filter((thread) => getGroupLabel(thread, true) === "New").length];
    return renderCard("threads", "Its wordings", renderUpdateButton(arrivedCount > 0 && `Show ${formatCount(arrivedCount)} new`, showNewThreads),
      h("div", { class: "judging" },
        h("p", { class: "soft", key: "last" }, !lastVerdict ? "Nobody at the desk has judged this claim yet." : [
          `The last verdict was ${RULING_LABELS[lastVerdict.ruling]} `, renderAuthor(lastVerdict), `, ${formatTime(lastVerdict.time)}`,
          newCount > 0 && `; ${formatQuantity(newCount, "new thread")} since`, "."]),
        h("div", { class: "row", key: "groups", role: "group", "aria-label": "Tick by group" },
          [...groups].map(([label, groupThreads]) => renderGroupCheckbox(label, groupThreads, listedThreads, tickedIds))),
        h("p", { key: "summary" }, describeTickedThreads(tickedThreads)),
        renderVerdictControls(incident, tickedThreads, subject, selection.forgetChoices),
        renderUnseenVerdicts(incident, threads)),
      renderPage(route, { pageSize: THREADS_PER_PAGE, rowCount: pageRows.length, totalCount: listedIds.size, hasNextPage: offset + THREADS_PER_PAGE < listedIds.size },
        pageRows.map((row) => renderThreadRow(row, tickedIds.has(row.id), leftOutIds.has(row.id)))));
  }

  return { load, render };
}
