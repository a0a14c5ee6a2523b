// The views that are only lists: the incidents and search results.
import { getJson } from "../api.js";
import { h } from "../dom.js";
import { createStableList } from "../list.js";
import {
  buildViewUrl, formatCount, formatQuantity, formatTime, joinNodes, renderCard, renderEmptyState,
  renderName, renderTable, renderViewLink,
} from "../components.js";
import { makeClaimRowRenderer } from "./claims.js";
import { renderPostInContext } from "./posts.js";
import { makeUserTableRenderer } from "./ranking.js";

const INCIDENTS_PER_PAGE = 200;

export function createIncidentsView(route) {
  const offset = Math.max(Number.parseInt(route.params.offset) || 0, 0);
  const renderPageLink = (label, targetOffset) => h("a", { class: "button", href: buildViewUrl("incidents", { offset: targetOffset }) }, label);
  let page;
  return {
    title: "Incidents",
    load: async () => (page = await getJson("incidents", { offset, limit: INCIDENTS_PER_PAGE })),
    render: () => [
      h("h1", {}, "Incidents"),
      renderCard("incidents", null, null,
        page.total === 0 ? renderEmptyState("No incident has arrived yet. One appears here as soon as a replay or a live feed starts.")
          : renderTable(page.items, (status) => status.incident, [
          ["Incident", ({ incident }) => h("a", { class: "who", href: buildViewUrl("incident", { incident }) }, incident)],
          ["Posts", (status) => formatCount(status.posts)],
          ["Claims", (status) => formatCount(status.claims)],
          ["Standing alerts", (status) => formatCount(status.alerted)],
          ["Latest post", (status) => formatTime(status.latest_post)],
        ]),
        h("div", { class: "row pager" }, offset > 0 && renderPageLink("Previous", Math.max(offset - INCIDENTS_PER_PAGE, 0)),
          page.more && renderPageLink("Next", offset + INCIDENTS_PER_PAGE))),
    ],
  };
}

// Return links to the search for `searchText` in each other day that has a match, or false if there is no other day.
function renderDayMatches(searchText, { days, pending: pendingDays, total: dayCount }) {
  const links = days.map((day) => renderViewLink("search", { incident: day, q: searchText }, renderName(day)));
  return dayCount > 0 && h("p", { key: "other-days" }, joinNodes([
    links.length > 0 && ["Other days with matches: ", joinNodes(links, ", "), "."],
    pendingDays.length > 0 && `Still searching ${formatQuantity(pendingDays.length, "other day")}…`,
    links.length + pendingDays.length === 0 && "No other day of this feed has a match.",
  ], " "));
}

export function createSearchView(route) {
  const { incident, q: searchText = "" } = route.params;
  const userList = createStableList(route, "found-users", { q: searchText }, { pageSize: 5, offsetParam: "users" });
  const claimList = createStableList(route, "claims", { q: searchText }, { pageSize: 3, offsetParam: "claims" });
  const postList = createStableList(route, "found-posts", { q: searchText });
  let dayMatches;
  const loadDayMatches = async () => (dayMatches = await getJson("other-days", { incident, q: searchText }));
  return {
    title: searchText,
    load: () => Promise.all([userList.load(), claimList.load(), postList.load(), loadDayMatches()]),
    render: () => [
      h("h1", {}, `Search for “${searchText}”`),
      renderDayMatches(searchText, dayMatches),
      renderCard("users", "Users", userList.renderUpdateButton(), userList.render(makeUserTableRenderer(incident), "No handle or id holds that.")),
      renderCard("claims", "Claims", claimList.renderUpdateButton(),
        claimList.render((rows) => rows.map(makeClaimRowRenderer(incident)), "No claim has all of those words.")),
      renderCard("posts", "Posts", postList.renderUpdateButton(),
        postList.render((rows) => rows.map((context) => renderPostInContext(incident, context)), "No post has all of those words.")),
    ],
  };
}
