// A user's alert status and evidence, for the user view and the alert list.
import { renderFactCheck } from "../decisions.js";
import { h } from "../dom.js";
import { formatCount, formatQuantity, formatWording, joinNodes, renderMutedText, renderName, renderPost, renderTag } from "../components.js";
import { renderPostTags, renderRootPost, renderThreadSummary } from "./posts.js";

const MAX_WORDING_LENGTH = 100;
const ACTION_VERBS = { originator: "started", amplifier: "passed on" };
const VERDICT_CLAUSES = { false: "which proved false", unverified: "which was judged unverified", rumour: "which was judged a rumour" };

// Return a tag with the alert and review status of `user`, or null if they never had an alert.
export function renderAlertTag({ user, alert, review, waiting: pendingReview }) {
  if (pendingReview) return renderTag(`${pendingReview.decision}: waiting to be applied`, "waiting");
  if (user.alerted) return renderTag(review ? "alert confirmed" : "alert, not reviewed", "warm");
  return alert && renderTag(review === "dismissed" ? "alert dismissed" : "alert cleared", "cool");
}

// Return a sentence on the latest review that gave `decision`, with its reviewer and note.
function describeReview(reviews, decision) {
  const { by, note } = reviews.findLast((review) => review.decision === decision && !review.waiting) ?? {};
  return [`The alert was ${decision}`, by && [" by ", renderName(by)], note ? [": ", renderName(note)] : "."];
}

// Return a sentence on what `user` did in one item of their evidence, with the claim's words.
function describeAction(user, { post, thread, act }) {
  const text = thread.claim?.text ?? (act in ACTION_VERBS ? post.text : null);
  const ruling = thread.verdicts.findLast((verdict) => !verdict.waiting)?.ruling;
  return [post.user_id === user.user_id ? `They ${ACTION_VERBS[act] ?? "replied to"} ` : "Reposts show that they started ",
    text ? ["the claim “", renderName(formatWording(text, MAX_WORDING_LENGTH)), "”, "] : "a claim ",
    VERDICT_CLAUSES[ruling] ?? (thread.fact_check ? "which matches a fact-check" : "whose thread has no verdict yet"), "."];
}

// Return sentences with the current counts of the alerted `user`.
const describeCounts = (user) => [
  user.claim_count > 1 && `They have started or passed on ${formatCount(user.claim_count)} distinct suspect claims.`,
  user.reposts_drawn > 0 && `They drew ${formatQuantity(user.reposts_drawn, "rumour repost")}.`,
  user.judged > 0 && `Judged posts in rumour threads: ${formatCount(user.rumours)} of ${formatCount(user.judged)}.`,
];

// Return text that explains why `user` does or does not have an active alert.
export function describeAlertStatus({ user, alert, review, reviews, evidence, challenges: challengeCount, can_confirm: canConfirm }) {
  if (user.alerted) return joinNodes([evidence[0] && describeAction(user, evidence[0]), ...describeCounts(user), review && describeReview(reviews, review)], " ");
  if (review) return [describeReview(reviews, review), !canConfirm && "\nNo evidence stands against them now, so it cannot be confirmed."];
  if (user.role === "challenger" && user.posts) return `They challenged the claim: ${formatCount(challengeCount)} of their ${formatQuantity(user.posts, "post")} denied or questioned it. They have no alert.`;
  if (alert) return `The alert was cleared. ${alert.reasons[0] ?? ""}`;
  if (!user.posts) return "No alert. None of their own posts was collected: they are known only from others' reposts or replies.";
  if (!user.spread) return "No alert: they are not known to have passed on a suspect claim.";
  return [`They passed on a suspect claim in ${formatQuantity(user.spread, "post")}, but have no alert.`,
    user.role === "amplifier" && " An amplifier is alerted only if many got it from them, or they pass on claim after claim."];
}

// Return each post in `evidence` with its thread's root post, fact-check and summary.
export const renderEvidence = (incident, { user, evidence }) => evidence.map((context) => h("div", { class: "grounds", key: context.post.id },
  context.post.user_id !== user.user_id ? renderMutedText("Their own post was not collected. This repost by someone else shows it.")
    : context.thread.claim?.id !== context.post.id && context.thread.claim?.text !== context.post.text && renderRootPost(incident, context.thread, "context"),
  renderPost(incident, context.post, null, renderPostTags(context)),
  context.thread.fact_check && renderFactCheck(context.thread.fact_check),
  renderThreadSummary(incident, context.thread)));
