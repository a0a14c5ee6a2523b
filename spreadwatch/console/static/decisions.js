// The labels of verdicts, reviews and fact-checks.
import { h } from "./dom.js";
import {
  formatDecimal, formatTime, joinNodes, renderExternalLink, renderMutedText, renderName, renderTag, renderTermButton,
} from "./components.js";

export const RULING_LABELS = {
  false: "False",
  unverified: "Unverified",
  "proved true": "Proved true",
  "non-rumour": "Not a rumour",
  rumour: "Rumour",
  withdrawn: "Withdrawn",
};

// Return the latest ruling on `thread`, or undefined if it has none or that was withdrawn.
export const getCurrentRuling = (thread) => {
  const ruling = thread.verdicts.at(-1)?.ruling;
  return ruling === "withdrawn" ? undefined : ruling;
};

// Return "by NAME" for a verdict or review, or else where it came from.
export const renderAuthor = ({ by, correction }) => by ? ["by ", renderName(by)] : correction === false ? "from the source" : "by someone";

export const renderRulingTag = (ruling, label = RULING_LABELS[ruling]) =>
  renderTag(label, ["proved true", "non-rumour"].includes(ruling) ? "cool" : "warm");

// Return a tag with the pending or current verdict on `thread`, or else its risk.
export function renderThreadState(thread) {
  const latestVerdict = thread.verdicts.at(-1);
  if (latestVerdict?.waiting) return renderTag(`${RULING_LABELS[latestVerdict.ruling]}: waiting to be applied`, "waiting");
  return getCurrentRuling(thread) ? renderRulingTag(latestVerdict.ruling)
    : renderMutedText("No verdict, ", renderTermButton("Risk", "risk"), ` ${formatDecimal(thread.risk)}`);
}

// Return a list item for a verdict or a review, with `details` below its note.
export const renderDecisionItem = (decision, ...details) => h("li", {},
  h("strong", {}, RULING_LABELS[decision.ruling] ?? decision.decision), " ", renderMutedText(renderAuthor(decision), `, ${formatTime(decision.time)}`),
  decision.waiting && [" ", renderTag("waiting to be applied", "waiting")],
  decision.note && h("p", { class: "text" }, decision.note), details);

export function renderFactCheck({ text, rumour, veracity, by, url, created_at, undated }) {
  const ruling = veracity === "true" ? "proved true" : (veracity ?? (rumour ? "rumour" : "non-rumour"));
  const date = !undated && created_at > "1990-01-02" && created_at.slice(0, 10);
  return h("blockquote", { class: "context" },
    h("div", { class: "row" }, renderMutedText(joinNodes(["Fact-check", by && renderName(by), date], " · ")), renderRulingTag(ruling),
      renderExternalLink(url, "Read it")),
    h("p", { class: "text" }, text));
}
