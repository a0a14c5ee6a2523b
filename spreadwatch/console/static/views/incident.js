// The main view of an incident: its counts, activity, growing claims, alerts and model refreshes.
import { getJson } from "../api.js";
import { renderActivityChart, renderScaleCaption } from "../charts.js";
import { renderReviewControls } from "../controls.js";
import { renderEarlierReviews } from "../days.js";
import { h } from "../dom.js";
import { createStableList } from "../list.js";
import {
  buildViewUrl, formatCount, formatDecimal, formatQuantity, renderCard, renderDownloadLink, renderEmptyState, renderFilterSelect,
  renderMutedText, renderRow, renderTable, renderTag, renderTermButton, renderTile, renderUserLink, renderViewLink,
} from "../components.js";
import { describeAlertStatus, renderAlertTag, renderEvidence } from "./alerts.js";
import { formatClaimText, formatGrowth, renderClaimTags } from "./claims.js";

const MAX_GROWING_CLAIMS = 3;
const MAX_WORDING_LENGTH = 120;
const MAX_SHOWN_REFRESHES = 5;
const ROLE_LABELS = { "": "All roles", originator: "Originators", amplifier: "Amplifiers", participant: "Participants", challenger: "Challengers" };
const STATE_LABELS = { "": "To review", standing: "Standing", confirmed: "Confirmed", dismissed: "Dismissed", cleared: "Cleared", any: "All" };

const renderTiles = (incident, { status, alerts: alertCounts }) => h("section", { class: "tiles secondary", key: "tiles" },
  renderTile(renderTermButton("Alert", "Standing alerts"), formatCount(alertCounts.standing),
    `${formatCount(alertCounts["to review"])} to review, ${formatCount(alertCounts.cleared)} cleared${status.held ? `, ${formatCount(status.held)} held` : ""}`),
  renderTile("Reviewed", formatCount(alertCounts.confirmed + alertCounts.dismissed),
    `${formatCount(alertCounts.confirmed)} confirmed, ${formatCount(alertCounts.dismissed)} dismissed`),
  renderTile(renderTermButton("Claim", "Claims"), formatCount(status.claims),
    renderViewLink("claims", { incident }, `${formatQuantity(status.threads - status.verdicts, "thread")} to check`)),
  renderTile("Posts", formatCount(status.posts), `by ${formatQuantity(status.users, "user")}, in ${formatQuantity(status.threads, "thread")}`));

const makeAlertRowRenderer = (incident) => (userCase) => h("article", { class: "alert", key: userCase.user.user_id },
  h("div", { class: "stack" },
    renderRow(renderUserLink(incident, userCase.user), renderAlertTag(userCase)),
    h("p", { class: "soft" }, renderTermButton("Role", userCase.user.role), " · ", renderTermButton("Priority", "priority"),
      ` ${formatDecimal(userCase.user.priority)}`,
      userCase.user.score != null && [" · ", renderTermButton("Score", "score"), ` ${formatDecimal(userCase.user.score)}`]),
    h("p", { class: "soft" }, renderTermButton("Reposts drawn", "reposts drawn"), ` ${formatCount(userCase.user.reposts_drawn)} · `,
      renderTermButton("h-index"), ` ${formatCount(userCase.user.h_index)} · `, renderTermButton("Suspect claims", "claims"), ` ${formatCount(userCase.user.claim_count)}`),
    renderEarlierReviews(userCase.user.user_id, userCase.earlier_reviews, 1),
    renderReviewControls(incident, userCase)),
  h("div", { class: "stack" }, h("p", { class: "text" }, describeAlertStatus(userCase)), renderEvidence(incident, userCase)));

// Return a card with the rows of `claimList`, the claims by growth, that had a post in the last hour.
function renderGrowingClaimsCard(incident, claimList) {
  const rows = claimList.rows.filter(({ claim }) => claim.last_hour > 0);
  return renderCard("growing", "Spreading now", claimList.renderUpdateButton(), h("div", { class: "stack" },
    rows.length === 0 ? renderEmptyState("No claim had a post in the last hour.") : h("ul", { class: "growing" }, rows.map((row) => h("li", { key: row.claim.claim_id },
      h("a", { class: "text", href: buildViewUrl("claim", { incident, claim: row.claim.claim_id }) }, formatClaimText(row.claim, MAX_WORDING_LENGTH)),
      renderRow(renderMutedText(formatGrowth(row.claim)), renderClaimTags(row))))),
    renderViewLink("claims", { incident, show: "all", order: "growth" }, "Every claim by growth")));
}

// Return a card that lists the latest model refreshes and the gain of each.
const renderRefreshCard = ({ refreshes, status }) => renderCard("learning", "What the model has learnt", renderMutedText(`Model ${status.model}`),
  status.saw_labels && renderTag("this model saw the incident's labels in training", "warm"),
  refreshes.length === 0 ? renderEmptyState("The model has not been refreshed. That takes 40 verdicts, and a clear gain on the newest of them.") : [
    renderTable(refreshes.slice(0, MAX_SHOWN_REFRESHES), (refresh) => refresh.version, [
      ["Model", ({ version }) => [version, " ", version === status.model && renderTag("in use", "cool")]],
      ["Gain over the model before it", ({ gained }) => gained],
    ]),
    renderMutedText(`Refreshes so far: ${formatCount(refreshes.length)}. A higher AUC ranks better, and a lower log loss is a truer probability.`),
  ]);

export function createIncidentView(route) {
  const { incident, role, status } = route.params;
  const alertList = createStableList(route, "alerts", { role, state: status === "raised" ? "standing" : status });
  const claimList = createStableList(route, "claims", { order: "growth" }, { pageSize: MAX_GROWING_CLAIMS, offsetParam: "claims", reorderLabel: "Update claims" });
  let overview;
  return {
    title: "Alerts",
    load: () => Promise.all([getJson("incident", { incident }).then((response) => (overview = response)), alertList.load(), claimList.load()]),
    render: () => [
      h("div", { class: "row heading" }, h("h1", { class: "grow" }, "Alerts"),
        h("div", { class: "row secondary" }, renderDownloadLink("report.html", { incident }, "Write-up"),
          renderDownloadLink("graph.graphml", { incident }, "GraphML"),
          renderDownloadLink("graph.graphml", { incident, directed: true }, "Directed GraphML"))),
      renderTiles(incident, overview),
      h("div", { class: "columns overview secondary" },
        renderGrowingClaimsCard(incident, claimList),
        renderCard("activity", "Posts and alerts", renderScaleCaption(overview.activity), renderActivityChart(overview.activity))),
      renderCard("alerts", "By priority",
        [renderFilterSelect("Status", "status", STATE_LABELS, route), renderFilterSelect("Role", "role", ROLE_LABELS, route),
          alertList.renderUpdateButton(), alertList.renderDownloadLink()],
        alertList.render((rows) => rows.map(makeAlertRowRenderer(incident)),
          "No alert matches. One is raised on an account that starts a suspect claim or drives its spread.")),
      h("div", { class: "secondary" }, renderRefreshCard(overview)),
    ],
  };
}
