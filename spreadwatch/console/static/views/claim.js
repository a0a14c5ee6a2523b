// The view of one claim.
import { getJson, postJson } from "../api.js";
import { renderMarkList, renderScaleCaption, renderSpreadChart } from "../charts.js";
import { renderCarriedVerdictControls, renderTrustControls } from "../controls.js";
import { renderDecisionItem, renderFactCheck } from "../decisions.js";
import { h } from "../dom.js";
import {
  formatCount, formatDecimal, formatPercentage, formatQuantity, formatTime, formatUserName, joinNodes, renderCard,
  renderDownloadLink, renderEmptyState, renderMutedText, renderName, renderRow, renderTermButton, renderTile, renderViewLink,
} from "../components.js";
import { formatClaimText, renderClaimTags, renderSpreader } from "./claims.js";
import { createWordingsCard } from "./wordings.js";

const MAX_UNFOLDED_THREADS = 3;

// Return `factCheck`, with a button to withdraw it if it is a verdict carried over from an earlier day.
const renderFactCheckWithControls = (factCheck) =>
  [renderFactCheck(factCheck), factCheck.post_id && /@\d{4}-/.test(factCheck.incident) && renderCarriedVerdictControls(factCheck)];

const renderUserLinks = (incident, users, emptyMessage) => users.length === 0 ? renderMutedText(emptyMessage)
  : h("p", {}, joinNodes(users.map((user) => renderSpreader(incident, user)), ", "));

// Return the claim's source with its trust controls, and the time of its first collected post.
const renderSourceCard = (incident, { source, first_post: firstPost }) => renderCard("source", null, null, h("div", { class: "stack" },
  h("h2", {}, renderTermButton("Source")),
  h("p", {}, source ? renderSpreader(incident, source) : "Unknown: no repost names the author."),
  renderMutedText(firstPost.is_repost ? "The original post was not collected. The first repost is from " : "First posted ", formatTime(firstPost.time), "."),
  source && renderTrustControls(incident, source)));

// Return a list of `verdicts`, newest first, each with links to those of `threads` that it covered.
function renderVerdictHistory(incident, verdicts, threads) {
  const threadsByVerdict = Map.groupBy(threads.flatMap((thread) => thread.verdicts.map((verdict) => ({ verdict, thread }))), ({ verdict }) => verdict);
  function renderCoveredThreads(verdict) {
    const links = threadsByVerdict.get(verdict).map(({ thread }) => renderViewLink("thread", { incident, thread: thread.id }, renderName(formatUserName(thread))));
    const summary = `On ${formatQuantity(links.length, "thread")}`;
    return links.length > MAX_UNFOLDED_THREADS ? h("details", {}, h("summary", {}, summary), "By ", joinNodes(links, ", "))
      : h("p", { class: "soft" }, `${summary}, by `, joinNodes(links, ", "));
  }
  return h("ul", { class: "history" }, verdicts.toReversed().map((verdict) => renderDecisionItem(verdict, renderCoveredThreads(verdict))));
}

export function createClaimView(route) {
  const { incident, claim: claimId } = route.params;
  const wordingsCard = createWordingsCard(route);
  let claimRow, spread, threads, verdicts, factChecks;

  async function load() {
    const [newSpread, judging, [newClaimRow]] = await Promise.all([getJson("spread", { incident, claim: claimId }),
      getJson("judging", { incident, claim: claimId }), postJson("rows", { incident, list: "claims", keys: [claimId] })]);
    const newThreads = judging.threads.map((thread) => ({ ...thread, verdicts: thread.verdict_indices.map((index) => judging.verdicts[index]) }));
    const newVerdicts = judging.verdicts.toSorted((a, b) => Date.parse(a.time) - Date.parse(b.time));
    await wordingsCard.load(newThreads, newVerdicts.findLast((verdict) => verdict.correction));
    [claimRow, spread, threads, verdicts, factChecks] = [newClaimRow, newSpread, newThreads, newVerdicts, judging.fact_checks];
  }

  function render() {
    const { claim } = claimRow;
    return [
      h("section", { class: "stack", key: "heading" }, h("h1", { class: "text wording" }, formatClaimText(claim)),
        renderRow(h("div", { class: "row grow" }, renderClaimTags(claimRow)), renderDownloadLink("claim.html", { incident, claim: claimId }, "Evidence page"))),
      h("section", { class: "tiles secondary", key: "tiles" },
        renderTile(renderTermButton("Risk"), formatDecimal(claim.risk), [renderTermButton("Reach", "reach"), ` ${formatDecimal(claim.reach)}`]),
        renderTile("Posts", formatCount(claim.posts), `in ${formatQuantity(claim.threads.length, "thread")}, with ${formatQuantity(claim.reposts, "repost")}`),
        renderTile("Last hour", formatCount(claim.last_hour), `${formatQuantity(claim.hour_before, "post")} in the hour before`),
        renderTile("Challenges", formatPercentage(claim.challenge_share), "of its posts deny or question it")),
      h("div", { class: "columns" },
        wordingsCard.render(),
        h("div", { class: "stack" },
          renderCard("spread", "How it spread", renderScaleCaption(spread.growth), renderSpreadChart(spread), renderMarkList(spread.marks)),
          renderSourceCard(incident, claim),
          renderCard("people", null, null, h("div", { class: "stack" },
            h("h2", {}, "Passed on by"), renderUserLinks(incident, claim.spreaders, "Nobody, outside threads that were cleared."),
            h("h2", {}, "Challenged by"), renderUserLinks(incident, claim.challengers, "Nobody so far."))),
          renderCard("checks", "Fact-checks", null,
            factChecks.length ? h("div", { class: "stack" }, factChecks.map(renderFactCheckWithControls)) : renderEmptyState("None matches.")),
          renderCard("history", "Its verdicts", null,
            verdicts.length ? renderVerdictHistory(incident, verdicts, threads) : renderEmptyState("None yet.")))),
    ];
  }

  return { title: "Claim", load, render };
}
