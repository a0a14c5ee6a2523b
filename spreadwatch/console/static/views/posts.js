// The post components that several views share.
import { renderThreadControls } from "../controls.js";
import { renderThreadState } from "../decisions.js";
import { h } from "../dom.js";
import { formatQuantity, renderMutedText, renderName, renderPost, renderRow, renderTag, renderViewLink } from "../components.js";

const ACTION_LABELS = { originator: "started the thread", amplifier: "passed it on" };

// Return a tag for the post's action, if any: a challenge, a repost, a thread start or passing it on.
export const renderPostTags = ({ act, repost, challenges }) => [
  challenges ? renderTag("challenges it", "cool") : repost ? renderTag("repost") : ACTION_LABELS[act] && renderTag(ACTION_LABELS[act]),
];

// Return a row with the verdict or risk of `thread`, and links to it and to its claim.
export const renderThreadSummary = (incident, thread) => renderRow(
  renderThreadState(thread),
  renderViewLink("thread", { incident, thread: thread.id }, `Thread, ${formatQuantity(thread.posts, "post")}`),
  thread.claim_id && renderViewLink("claim", { incident, claim: thread.claim_id }, "Claim"));

// Return the root post of `thread`, or else the repost that stands for it.
export const renderRootPost = (incident, thread, className) => thread.claim
  ? renderPost(incident, thread.claim, className, thread.claim.id !== thread.id && renderTag("repost of the opening post"),
    thread.denial && renderTag("denies the claim", "cool"))
  : renderMutedText(`The opening post of thread ${thread.id} has not arrived.`);

// Return `context.post` below its thread's root post and its parent.
export const renderPostInContext = (incident, context, hasVerdictControls = false) => h("article", { key: context.post.id },
  context.thread.claim?.id !== context.post.id && renderRootPost(incident, context.thread, "context"),
  context.parent && renderPost(incident, context.parent, "context"),
  h("div", { key: "own" }, renderPost(incident, context.post, null, renderPostTags(context))),
  renderThreadSummary(incident, context.thread),
  hasVerdictControls && renderThreadControls(incident, context.thread));

// Return a post of a conversation, indented by its depth.
export const renderReply = (incident, reply) => h("article", { key: reply.post.id, class: `depth-${reply.depth}` },
  renderPost(incident, reply.post, null, reply.depth > 1 && renderMutedText("to ", renderName(reply.parent_name)), renderPostTags(reply)));
