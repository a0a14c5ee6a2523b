// The view of one user: their alert, posts, scores and ego-network.
import { getJson, postJson } from "../api.js";
import { renderEgoNetwork, renderScoreChart } from "../charts.js";
import { renderReviewControls, renderTrustControls } from "../controls.js";
import { renderEarlierReviews } from "../days.js";
import { renderDecisionItem } from "../decisions.js";
import { h } from "../dom.js";
import { createStableList } from "../list.js";
import {
  formatCount, formatDecimal, formatQuantity, formatTime, formatUserName, isPlaceholderId, joinNodes, renderCard,
  renderDownloadLink, renderMutedText, renderName, renderRow, renderTag, renderTermButton, renderTile, renderTrustTag,
  renderUserTable, renderViewLink,
} from "../components.js";
import { describeAlertStatus, renderAlertTag, renderEvidence } from "./alerts.js";
import { renderPostInContext } from "./posts.js";

const renderAlertItem = (alert) =>
  h("li", {}, h("strong", {}, alert.review ?? alert.status), " ", renderMutedText(formatTime(alert.created_at)),
    h("p", { class: "text soft" }, alert.reasons.join(" ")));

export function createUserView(route) {
  const { incident, user: userId } = route.params;
  const postList = createStableList(route, "posts", { of: userId }, { pageSize: 10 });
  const neighbourList = createStableList(route, "neighbours", { of: userId }, { pageSize: 15, offsetParam: "neighbours" });
  let detail, graphLayout, graph;

  async function load() {
    const [newDetail] = await Promise.all([getJson("user", { incident, user: userId }), postList.load(), neighbourList.load()]);
    [detail, graph] = [newDetail, await loadGraph(newDetail)];
  }

  // Return the graph's positions, edges and neighbours. Only the positions and edges outlast a poll:
  // they are replaced when the listed neighbours change, so that no label moves under a click.
  async function loadGraph({ user, drawing }) {
    const neighbourKey = neighbourList.rows.map((neighbour) => neighbour.user_id).join();
    if (graphLayout?.neighbourKey !== neighbourKey || !graphLayout.links.length) graphLayout = { neighbourKey, ...drawing };
    const { places: circlePositions, links } = graphLayout;
    const drawnIds = new Set(Object.keys(circlePositions));
    const neighbours = user.ego_network.filter((neighbour) => drawnIds.has(neighbour.user_id));
    // `ego_network` is truncated, so a drawn neighbour may have dropped out of it.
    const missingIds = [...drawnIds.difference(new Set([user, ...neighbours].map((profile) => profile.user_id)))];
    if (missingIds.length) neighbours.push(...await postJson("rows", { incident, list: "neighbours", of: userId, keys: missingIds }));
    const edgesByKey = new Map([...links, ...drawing.links].map((edge) => [JSON.stringify(edge.toSorted()), edge]));
    return { circlePositions, neighbours, edges: [...edgesByKey.values()] };
  }

  function render() {
    const { user, case: userCase, other_incidents: otherIncidents } = detail;
    return [
      h("section", { class: "stack", key: "heading" },
        renderRow(h("h1", {}, renderName(formatUserName(user))), user.role && renderTag(renderTermButton("Role", user.role)),
          user.verified && renderTag("verified", "cool"), renderTrustTag(userId), renderAlertTag(userCase)),
        h("p", { class: "lead text" }, describeAlertStatus(userCase)),
        renderEarlierReviews(userId, detail.earlier_reviews),
        renderRow(h("span", { class: "soft grow" }, isPlaceholderId(userId) ? "Known only by the handle in others' reposts" : `Id ${userId}`, otherIncidents.length > 0 && " · also in ",
          joinNodes(otherIncidents.map((otherIncident) => renderViewLink("user", { incident: otherIncident, user: userId }, otherIncident)), ", ")),
        renderDownloadLink("user.html", { incident, user: userId }, "Evidence page"))),
      h("section", { class: "tiles", key: "spread-tiles" },
        renderTile(renderTermButton("Reposts drawn"), formatCount(user.reposts_drawn), "by their posts of suspect claims"),
        renderTile(renderTermButton("h-index"), formatCount(user.h_index),
          user.h_index > 0 && `${formatQuantity(user.h_index, "such post")} drew at least ${formatQuantity(user.h_index, "repost")}`),
        renderTile(renderTermButton("Suspect claims"), formatCount(user.claim_count), "started or passed on"),
        renderTile(renderTermButton("Priority"), formatDecimal(user.priority), "from the spread that they cause")),
      user.posts > 0 && h("section", { class: "tiles secondary", key: "tiles" },
        renderTile("Posts", formatCount(user.posts),
          `${formatCount(user.spread)} passed on a suspect claim, ${formatCount(userCase.challenges)} challenged one`),
        renderTile(renderTermButton("Intensity"), formatDecimal(user.intensity),
          `${formatCount(user.rumours)} of ${formatQuantity(user.judged, "judged post")} in rumour threads`),
        renderTile(renderTermButton("Score"), formatDecimal(user.score),
          user.alerted ? `as of ${formatTime(user.scored_at)}` : "for posting in rumour threads, on either side"),
        renderTile("Replies received", formatCount(user.replies_received), [renderTermButton("user_imp"), ` ${user.user_imp.toPrecision(2)}`])),
      h("div", { class: "columns" },
        renderCard("posts", "Posts in context", postList.renderUpdateButton(),
          postList.render((rows) => rows.map((context) => renderPostInContext(incident, context, true)), "None of their own posts was collected.")),
        h("div", { class: "stack aside" },
          userCase.alert && renderCard("why", user.alerted ? "Why the alert stands" : "The alert", null, h("div", { class: "stack" },
            renderReviewControls(incident, userCase), renderEvidence(incident, userCase),
            userCase.reviews.length > 0 && h("ul", { "aria-label": "Its reviews" }, userCase.reviews.toReversed().map((review) => renderDecisionItem(review))),
            h("details", {}, h("summary", {}, "What was said at the time"), h("ul", {}, detail.alerts.map(renderAlertItem))))),
          renderCard("trust", null, null, renderTrustControls(incident, user)),
          user.posts > 0 && renderCard("scores", "Score over time", null, renderScoreChart(detail.scores)),
          renderCard("ego", `Ego-network, ${formatQuantity(user.neighbours, "neighbour")}`, neighbourList.renderUpdateButton(),
            graph.neighbours.length > 0 && renderEgoNetwork(incident, user, graph),
            neighbourList.render((rows) => renderUserTable(incident, rows, ["Replies", (neighbour) => formatCount(neighbour.weight)]),
              "No replies link this user to another yet.")))),
    ];
  }

  return { title: isPlaceholderId(userId) ? "Account" : userId, load, render };
}
