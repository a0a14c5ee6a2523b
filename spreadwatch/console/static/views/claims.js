// The list of claims.
import { RULING_LABELS, renderRulingTag } from "../decisions.js";
import { h } from "../dom.js";
import { createStableList } from "../list.js";
import {
  buildViewUrl, formatCount, formatPercentage, formatQuantity, formatTime, formatWording, joinNodes, renderCard,
  renderFilterSelect, renderMeter, renderMutedText, renderRow, renderTag, renderTermButton, renderUserLink, renderViewLink,
} from "../components.js";

const MAX_CLAIM_TEXT_LENGTH = 300;
const MAX_ROW_SPREADERS = 3;
const ORDER_LABELS = { "": "By urgency", size: "By size", growth: "By growth" };
const ORDER_HEADINGS = { "": "By the spread that a check could still prevent", size: "By posts", growth: "By the rise in posts over the hour before" };

export const formatClaimText = ({ wording }, maxLength = MAX_CLAIM_TEXT_LENGTH) => (wording ? formatWording(wording, maxLength) : "The posts were deleted.");

// Return the claim's posts in the last hour, compared with the hour before.
export function formatGrowth({ last_hour: count, hour_before: previousCount }) {
  const comparison = count === previousCount ? "" : `, ${count > previousCount ? "up" : "down"} from ${formatCount(previousCount)}`;
  return `${count ? formatQuantity(count, "post") : "no post"} in the last hour${comparison}`;
}

// Return a link to `user`, with any reposts that they drew in one claim.
export const renderSpreader = (incident, user) => [renderUserLink(incident, user), user.alerted && [" ", renderTag("alert", "warm")],
  user.reposts_drawn > 0 && [" ", renderMutedText(`(${formatQuantity(user.reposts_drawn, "repost")})`)]];

// Return a line with the source of a claim, and the others who drew the most reposts.
function renderMainSpreaders(incident, { source, spreaders }) {
  const others = spreaders.filter((user) => user.reposts_drawn > 0 && user.user_id !== source?.user_id).slice(0, MAX_ROW_SPREADERS);
  return h("p", { class: "soft" }, renderTermButton("Source"), " ", source ? renderSpreader(incident, source) : "unknown",
    others.length > 0 && [" · also spread by ", joinNodes(others.map((user) => renderSpreader(incident, user)), ", ")]);
}

// Return tags for the claim's verdicts, which include pending ones, its unjudged threads and its fact-checks.
export function renderClaimTags({ claim, rulings, unjudged: unjudgedCount, waiting: pendingCount }) {
  const rulingCounts = Object.entries(rulings);
  return [
    rulingCounts.map(([ruling, threadCount]) => renderRulingTag(ruling, `${RULING_LABELS[ruling]}: ${formatCount(threadCount)}`)),
    unjudgedCount > 0 && renderTag(rulingCounts.length ? `${formatCount(unjudgedCount)} to confirm` : "unchecked"),
    pendingCount > 0 && renderTag(`${formatCount(pendingCount)} waiting to be applied`, "waiting"),
    claim.fact_checks.length > 0 && renderTag("matches a fact-check", "cool"),
  ];
}

export const makeClaimRowRenderer = (incident) => ({ claim, ...counts }) => h("article", { key: claim.claim_id },
  h("a", { class: "text wording", href: buildViewUrl("claim", { incident, claim: claim.claim_id }) }, formatClaimText(claim)),
  renderRow(h("span", { class: "soft" }, renderTermButton("Risk"), " ", renderMeter(claim.risk)),
    renderMutedText(joinNodes([
      `${formatQuantity(claim.posts, "post")} in ${formatQuantity(claim.threads.length, "thread")}`,
      claim.reposts > 0 && formatQuantity(claim.reposts, "repost"),
      formatGrowth(claim),
      claim.challenge_share > 0 && `${formatPercentage(claim.challenge_share)} challenge it`,
      `since ${formatTime(claim.first_post.time)}`,
    ], " · ")),
    renderClaimTags({ claim, ...counts })),
  renderMainSpreaders(incident, claim));

export function createClaimsView(route) {
  const { incident, show, order = "", new: newOnly } = route.params;
  const list = createStableList(route, "claims", { to_check: show !== "all", order, new_only: newOnly });
  const emptyMessage = newOnly ? `No claim${show === "all" ? "" : " to check"} began in the last hour.`
    : show === "all" ? "No claim has arrived yet." : "Every claim has a verdict.";
  return {
    title: "Claims to check",
    load: list.load,
    render: () => [
      h("h1", {}, show === "all" ? "All claims" : "Claims to check"),
      renderCard("claims", show === "all" && !order ? "By risk and spread" : ORDER_HEADINGS[order],
        [renderFilterSelect("Claims", "show", { "": "To check", all: "All" }, route),
          renderFilterSelect("Age", "new", { "": "Any age", true: "New in the last hour" }, route),
          renderFilterSelect("Order", "order", ORDER_LABELS, route), list.renderUpdateButton(), list.renderDownloadLink()],
        list.render((rows) => rows.map(makeClaimRowRenderer(incident)), emptyMessage)),
      renderMutedText("The last hour ends at the incident's latest post. A thread whose opening post is missing is in no claim. ",
        renderViewLink("threads", { incident }, "See the threads one by one.")),
    ],
  };
}
