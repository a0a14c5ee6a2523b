// The ranking of accounts, and the accounts that are trusted.
import { getJson } from "../api.js";
import { describeTrust } from "../controls.js";
import { h } from "../dom.js";
import { createStableList } from "../list.js";
import {
  formatCount, formatDecimal, formatPercentage, formatQuantity, renderCard, renderFilterSelect, renderMutedText,
  renderTermButton, renderUserLink, renderUserTable, renderViewLink,
} from "../components.js";
import { isTrusted, listTrustStatuses } from "../trust.js";

const USERS_PER_PAGE = 25;
const ORDER_LABELS = { reposts: "By reposts drawn", "h-index": "By h-index", score: "By score" };
const ORDER_HEADINGS = { reposts: "Accounts by rumour reposts drawn", "h-index": "Accounts by h-index", score: "Users by score" };
const BASIS_NOTES = {
  estimates: "No thread has a verdict yet, so these are the model's estimates.",
  "verdicts and estimates": "A thread with no verdict counts if the model finds it suspect.",
};
const NO_REPOSTS_TEXT = "No account has drawn a repost of a suspect claim";
// By view key. It outlasts paging and going back, so that a feed's first repost replaces no open list.
const defaultOrders = new Map();

export const makeUserTableRenderer = (incident) => (rows) => renderUserTable(incident, rows,
  [renderTermButton("Reposts drawn"), (user) => formatCount(user.reposts_drawn)],
  [renderTermButton("h-index"), (user) => formatCount(user.h_index)],
  [renderTermButton("Suspect claims"), (user) => formatCount(user.claim_count)],
  ["Posts", (user) => formatCount(user.posts)],
  [renderTermButton("Intensity"), (user) => formatDecimal(user.intensity)]);

// Return a sentence on the share of the rumour reposts that `users` drew. The total and the basis are
// those of `concentration`, a response of /api/concentration.
function renderConcentration(users, { total_repost_count: totalCount, basis }) {
  const repostCount = Math.min(users.reduce((sum, user) => sum + user.reposts_drawn, 0), totalCount);
  return h("p", { key: "concentration" },
    h("strong", { class: "lead" }, users.length === 1 ? "This account" : `These ${formatQuantity(users.length, "account")}`,
      ` drew ${formatPercentage(repostCount / totalCount)} of the rumour reposts.`),
    " ", renderMutedText(`That is ${formatCount(repostCount)} of ${formatCount(totalCount)}. `, BASIS_NOTES[basis]));
}

// Return a card that lists the trusted accounts and who decided each, or false if there is none.
function renderTrustedAccounts(incident) {
  const statuses = listTrustStatuses().filter(isTrusted);
  return statuses.length > 0 && renderCard("trusted", "Trusted accounts", null, h("ul", { class: "history" },
    statuses.map((status) => h("li", { key: status.user_id }, renderUserLink(incident, status), " ", renderMutedText(describeTrust(status))))));
}

export function createRankingView(route) {
  const { incident, challengers, by: chosenOrder } = route.params;
  if (!route.keepsListOrder) defaultOrders.delete(route.viewKey);
  let list, order, concentration;

  async function load() {
    concentration = await getJson("concentration", { incident, limit: 1 });
    if (!defaultOrders.has(route.viewKey)) defaultOrders.set(route.viewKey, concentration ? "reposts" : "score");
    order ??= chosenOrder || defaultOrders.get(route.viewKey);
    list ??= createStableList(route, "ranking", { challengers, by: order }, { pageSize: USERS_PER_PAGE });
    await list.load();
  }

  const render = () => [
    h("h1", {}, "Ranking"),
    renderCard("ranking", ORDER_HEADINGS[order],
      [renderFilterSelect("Order", "by", ORDER_LABELS, route, order),
        renderFilterSelect("Challengers", "challengers", { "": "Without challengers", true: "With challengers" }, route),
        list.renderUpdateButton(), list.renderDownloadLink()],
      concentration && list.rows.length > 0 && renderConcentration(list.rows, concentration),
      order === "score" && h("p", { class: "soft", key: "note" }, !concentration && !chosenOrder && `${NO_REPOSTS_TEXT}, so this ranking is by score. `,
        "One ordinary reply in a rumour thread can score high, but raises no alert.",
        !concentration && [" ", renderViewLink("claims", { incident }, "Each claim names its source and main spreaders.")]),
      list.render(makeUserTableRenderer(incident), order === "score" ? "No user has posted yet." : `${NO_REPOSTS_TEXT}.`)),
    renderTrustedAccounts(incident),
  ];

  return { title: "Ranking", load, render };
}
