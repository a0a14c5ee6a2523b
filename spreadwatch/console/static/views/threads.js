// The list of threads, and the view of one thread.
import { getJson } from "../api.js";
import { renderThreadControls } from "../controls.js";
import { renderDecisionItem, renderFactCheck, renderThreadState } from "../decisions.js";
import { h } from "../dom.js";
import { createStableList } from "../list.js";
import { formatQuantity, renderCard, renderFilterSelect, renderRow, renderViewLink } from "../components.js";
import { renderReply, renderRootPost, renderThreadSummary } from "./posts.js";

export function createThreadsView(route) {
  const { incident, judged } = route.params;
  const list = createStableList(route, "threads", { judged });
  const renderThreadRow = (thread) =>
    h("article", { key: thread.id }, renderRootPost(incident, thread), renderThreadSummary(incident, thread),
      renderThreadControls(incident, thread));
  return {
    title: "Threads",
    load: list.load,
    render: () => [
      h("h1", {}, judged ? "Judged threads" : "Threads to check"),
      renderCard("threads", judged ? "Latest verdicts first" : "By urgency",
        [renderFilterSelect("Threads", "judged", { "": "To check", true: "Judged" }, route), list.renderUpdateButton()],
        list.render((rows) => rows.map(renderThreadRow), judged ? "No thread has a verdict yet." : "Every thread has a verdict.")),
    ],
  };
}

export function createThreadView(route) {
  const { incident, thread: threadId } = route.params;
  const postList = createStableList(route, "conversation", { of: threadId }, { pageSize: 100 });
  let thread, factChecks;
  async function load() {
    [thread, factChecks] = await Promise.all([...["thread", "fact-checks"].map((path) => getJson(path, { incident, thread: threadId })), postList.load()]);
  }
  return {
    title: "Thread",
    load,
    render: () => [
      h("h1", {}, "Thread"),
      renderCard("verdict", null, null, h("div", { class: "stack" },
        renderRootPost(incident, thread),
        renderThreadControls(incident, thread),
        renderRow(renderThreadState(thread), thread.claim_id && renderViewLink("claim", { incident, claim: thread.claim_id }, "See its claim")),
        factChecks.map(renderFactCheck),
        thread.verdicts.length > 0 && h("ul", { "aria-label": "Its verdicts" }, thread.verdicts.toReversed().map((verdict) => renderDecisionItem(verdict))))),
      renderCard("conversation", `The conversation, ${formatQuantity(thread.posts, "post")}`, postList.renderUpdateButton(),
        postList.render((rows) => rows.map((reply) => renderReply(incident, reply)), "It has no posts.")),
    ],
  };
}
