// The controls that send verdicts on threads, reviews of alerts and decisions to trust accounts.
import { postJson } from "./api.js";
import { formatQuantity, formatTime, formatUserName, joinNodes, renderName } from "./components.js";
import { RULING_LABELS, getCurrentRuling, renderAuthor } from "./decisions.js";
import { h } from "./dom.js";
import { countSeen, getDraft, markSeen, setDraft } from "./drafts.js";
import { showOutcome } from "./messages.js";
import { requireReviewerName } from "./session.js";
import { getTrustStatus, isTrusted } from "./trust.js";

const SELECTABLE_RULINGS = ["false", "unverified", "proved true", "non-rumour"];
const sendingNoteKeys = new Set(); // one for each group of controls with a request in flight

// POST `body` to `path`, and return the response. On a conflict, ask whether to replace the other
// decision, and if so send the fields that `getSeenFields` returns for the server's counts.
async function postDecision(path, body, getSeenFields) {
  try {
    return await postJson(path, body);
  } catch (error) {
    if (error.status !== 409 || !confirm(`This was ${error.message}. Replace that?`)) throw error;
    return postDecision(path, { ...body, ...getSeenFields(error.body.counts) }, getSeenFields);
  }
}

// Move the focus from `field` back to `button` when the person presses Enter in `field`.
function returnFocusOnEnter(field, button) {
  field.onkeyup = ({ key }) => key === "Enter" && field.value && button.focus();
  field.onblur = () => (field.onkeyup = null);
}

// Return a click handler that calls `send` with the reviewer's name and the note at `noteKey`, and
// shows the outcome that it returns. The second click of a double click is ignored.
const createSubmitHandler = (noteKey, send) => async (event) => {
  const lockKey = JSON.stringify(noteKey);
  if (event.detail > 1 || sendingNoteKeys.has(lockKey)) return;
  const by = requireReviewerName();
  if (!by) return returnFocusOnEnter(document.activeElement, event.target);
  sendingNoteKeys.add(lockKey);
  const note = getDraft(noteKey);
  try {
    showOutcome(await send({ by, note: note?.trim() || null }));
    if (getDraft(noteKey) === note) setDraft(noteKey, undefined);
  } catch (error) {
    showOutcome(`Not sent: ${error.message}.`);
  }
  // Stay locked until the page shows the decision, since the next one is compared with that.
  addEventListener("polled", () => sendingNoteKeys.delete(lockKey), { once: true });
  dispatchEvent(new Event("decided"));
};

// Return a row with `buttons` and an input for the note at `noteKey`.
const renderControlGroup = (label, noteKey, buttons, noteLabel = "Note") => h("div", { class: "row decide", role: "group", "aria-label": label, key: label },
  buttons, h("input", {
    class: "grow", "aria-label": noteLabel, placeholder: `${noteLabel} (optional)`, maxlength: 2000, dir: "auto", value: getDraft(noteKey),
    oninput: ({ target }) => setDraft(noteKey, target.value || undefined),
  }));

// Return a notice of the decisions that the person has not seen, or false if there is none. `items` are
// [subject, decisions] pairs, as in drafts.js. `describe` takes a decision and its count of subjects.
function renderUnseenNotice(items, describe) {
  const unseenItems = items.filter(([subject, decisions]) => countSeen(subject, decisions) < decisions.length);
  const groups = Map.groupBy(unseenItems.map(([, decisions]) => decisions.at(-1)), ({ ruling, decision, by }) => `${ruling ?? decision} ${by}`);
  function acknowledge() {
    for (const [subject, decisions] of unseenItems) markSeen(subject, decisions.at(-1));
    dispatchEvent(new Event("changed"));
  }
  return groups.size > 0 && h("div", { class: "row notice", key: "notice" },
    h("span", { class: "grow" }, "Since you opened this: ", joinNodes([...groups.values()].map((group) => describe(group[0], group.length)), "; "), "."),
    h("button", { type: "button", onclick: acknowledge }, "Seen"));
}

// Return a notice of the verdicts on `threads` that the person has not seen, or false.
export const renderUnseenVerdicts = (incident, threads) => renderUnseenNotice(
  threads.map((thread) => [["thread", incident, thread.id], thread.verdicts]),
  (verdict, threadCount) => [`${RULING_LABELS[verdict.ruling]} `, renderAuthor(verdict), threads.length > 1 && ` on ${formatQuantity(threadCount, "thread")}`]);

// Return buttons that send one verdict for all of `threads`, with the note of `noteSubject`, and then
// call `onSent`. A button shows as pressed if every thread has its ruling.
export function renderVerdictControls(incident, threads, noteSubject, onSent) {
  const noteKey = ["note", ...noteSubject];
  const seenCounts = Object.fromEntries(threads.map((thread) => [thread.id, countSeen(["thread", incident, thread.id], thread.verdicts)]));

  async function sendRuling(ruling, { by, note }) {
    const isRepeat = ({ verdicts }) => verdicts.at(-1)?.ruling === ruling && verdicts.at(-1).by === by;
    if (!note && threads.every(isRepeat)) return `Not sent: your verdict is already ${RULING_LABELS[ruling]}.`;
    const events = await postDecision("rulings", { incident, ruling, threads: seenCounts, by, note }, (counts) => ({ threads: counts }));
    for (const event of events) markSeen(["thread", incident, event.thread_id], { time: event.created_at, ruling, by: event.by });
    onSent?.();
    return events.length ? `Sent: ${RULING_LABELS[ruling]}, for ${formatQuantity(events.length, "thread")}.` : "Not sent: there is no verdict to withdraw.";
  }

  const renderButton = (ruling, label, isEnabled) => h("button", {
    type: "button", key: ruling, "aria-disabled": !isEnabled && "true",
    "aria-pressed": String(threads.length > 0 && threads.every((thread) => getCurrentRuling(thread) === ruling)),
    onclick: isEnabled ? createSubmitHandler(noteKey, (signature) => sendRuling(ruling, signature)) : null,
  }, label);
  return renderControlGroup("Verdict", noteKey, [SELECTABLE_RULINGS.map((ruling) => renderButton(ruling, RULING_LABELS[ruling], threads.length > 0)),
    renderButton("withdrawn", "Withdraw", threads.some(getCurrentRuling))]);
}

// Return the verdict buttons for one `thread`, and a notice of any verdict that the person has not seen.
export const renderThreadControls = (incident, thread) =>
  [renderVerdictControls(incident, [thread], ["thread", incident, thread.id]), renderUnseenVerdicts(incident, [thread])];

const describeUserDecision = ({ decision, by }) => [`${decision} by `, renderName(by ?? "someone")];

// Return buttons that confirm or dismiss the alert of `user`, and a notice of any unseen review.
export function renderReviewControls(incident, { user, review, reviews, waiting: pendingReview, can_confirm: canConfirm }) {
  const subject = ["user", incident, user.user_id];
  const [noteKey, seen, currentDecision] = [["note", ...subject], countSeen(subject, reviews), pendingReview?.decision ?? review];

  async function sendReview(decision, { by, note }) {
    if (!note && currentDecision === decision && reviews.at(-1)?.by === by) return `Not sent: you have already ${decision} this alert.`;
    const body = { incident, user_id: user.user_id, decision, seen, by, note };
    const event = await postDecision("reviews", body, (counts) => ({ seen: counts[user.user_id] }));
    markSeen(subject, { time: event.created_at, decision, by: event.by });
    return `Sent: the alert is ${decision}.`;
  }

  const renderButton = (decision, label, isEnabled) => h("button", {
    type: "button", "aria-disabled": !isEnabled && "true", "aria-pressed": String(currentDecision === decision),
    onclick: isEnabled ? createSubmitHandler(noteKey, (signature) => sendReview(decision, signature)) : null,
  }, label);
  return [
    renderControlGroup("Review", noteKey, [renderButton("confirmed", "Confirm", canConfirm), renderButton("dismissed", "Dismiss", user.alerted || review === "dismissed")]),
    renderUnseenNotice([[subject, reviews]], describeUserDecision),
  ];
}

// Return a sentence on who decided `status`, a user's trust status, or false if nobody has.
export function describeTrust({ trusted, decisions }) {
  const latest = decisions.at(-1);
  if (!latest) return trusted && "Trusted by the --trust file.";
  return [latest.decision === "trusted" ? "Trusted " : "Trust withdrawn ", renderAuthor(latest), `, ${formatTime(latest.time)}`,
    latest.note ? [": ", renderName(latest.note)] : "."];
}

// Return a button that trusts `user` or undoes that, with what it does and who last decided.
export function renderTrustControls(incident, user) {
  const [subject, status] = [["trust", incident, user.user_id], getTrustStatus(user.user_id)];
  const [noteKey, seen, trusted] = [["note", ...subject], countSeen(subject, status.decisions), !isTrusted(status)];

  async function sendTrust({ by, note }) {
    const body = { incident, user_id: user.user_id, trusted, seen, by, note };
    const event = await postDecision("trust", body, (counts) => ({ seen: counts[user.user_id] }));
    markSeen(subject, { time: event.created_at, decision: trusted ? "trusted" : "not trusted", by: event.by });
    return `Sent: ${formatUserName(user)} is ${trusted ? "" : "no longer "}trusted.`;
  }

  const button = h("button", { type: "button", onclick: createSubmitHandler(noteKey, sendTrust) }, trusted ? "Trust" : "Stop trusting");
  const description = describeTrust(status);
  return h("div", { class: "stack", key: "trust" },
    h("p", { class: "soft" }, "A trusted account's threads, and reposts of them, are suspect only after a verdict."),
    renderControlGroup("Trust", noteKey, button, "Reason"),
    description && h("p", { class: "text", key: "decision" }, description),
    renderUnseenNotice([[subject, status.decisions]], describeUserDecision));
}

// Return a button that withdraws a verdict carried over from an earlier day, even a deleted day.
export function renderCarriedVerdictControls({ incident, post_id: postId }) {
  const noteKey = ["note", "carried", incident, postId];
  const withdrawVerdict = createSubmitHandler(noteKey, async (signature) => {
    await postJson("verdicts", { incident, thread_id: postId, withdrawn: true, ...signature });
    return "Sent: the earlier day's verdict is withdrawn.";
  });
  return renderControlGroup(`Verdict on ${postId}`, noteKey, h("button", { type: "button", onclick: withdrawVerdict }, "Withdraw this verdict"));
}
