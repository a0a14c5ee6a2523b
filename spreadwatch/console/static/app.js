// Routing and polling. What a view shows is in its URL, so every link can be shared. What the person
// has chosen in it is in drafts.js. A view is `{ title, load, render }`: `load` fetches from the API,
// and `render` returns nodes for the loaded data. Views dispatch "decided" (poll now), "changed"
// (render again) and "rearranged" (a list has a new order) on the window. Each poll ends with "polled".
import { ApiError, getJson } from "./api.js";
import { h, patchPage, releaseMinHeights } from "./dom.js";
import {
  TERMS, buildViewUrl, formatQuantity, renderCard, renderEmptyState, renderMutedText, renderUserTable, renderViewLink,
} from "./components.js";
import { identifyElement, restoreFocus } from "./focus.js";
import { discardListOrders } from "./list.js";
import { hideFault, isDisconnection, showFault } from "./messages.js";
import { loadSession, renderSignInForm } from "./session.js";
import { renderStatusLine } from "./status.js";
import { setTrustStatuses } from "./trust.js";
import { createClaimView } from "./views/claim.js";
import { createClaimsView } from "./views/claims.js";
import { createIncidentView } from "./views/incident.js";
import { createIncidentsView, createSearchView } from "./views/lists.js";
import { createRankingView } from "./views/ranking.js";
import { createThreadView, createThreadsView } from "./views/threads.js";
import { createUserView } from "./views/user.js";

const VIEWS = new Map(Object.entries({
  incident: createIncidentView,
  claims: createClaimsView,
  claim: createClaimView,
  threads: createThreadsView,
  thread: createThreadView,
  ranking: createRankingView,
  search: createSearchView,
  user: createUserView,
}));
const TAB_LABELS = { incident: "Alerts", claims: "Claims to check", ranking: "Ranking" };
const PAGING_PARAMS = ["offset", "neighbours", "users", "claims"];
const POLL_INTERVAL_MS = 2000;
const STATUS_TIMEOUT_MS = 4000;
const PREVIEW_DELAY_MS = 400;
const PREVIEW_USER_COUNT = 15;
const [main, nav, searchForm, themeButton] = ["main", "nav", "header form", "#theme"].map((selector) => document.querySelector(selector));
const savedPositions = new Map(); // the scroll offset and focus, by `historyKey`, which identifies a browser history entry
let route, view, incidentStatus, pollTimer;
let isConnected = true;
let latestPollId = 0;

// Parse the URL fragment into `route`, create its view, and start polling.
function openRoute() {
  const [name, queryString] = location.hash.slice(2).split(/\?(.*)/);
  const params = Object.fromEntries(new URLSearchParams(queryString));
  const viewKey = buildViewUrl(name, Object.fromEntries(Object.entries(params).filter(([key]) => !PAGING_PARAMS.includes(key)).sort()));
  if (route) savedPositions.set(route.historyKey, { scrollY, focusId: identifyElement(document.activeElement) });
  if (!history.state) history.replaceState(Math.random(), "");
  const [previousRoute, historyKey] = [route, history.state];
  const changedPagingParam = previousRoute?.viewKey === viewKey && PAGING_PARAMS.find((key) => params[key] !== previousRoute.params[key]);
  route = {
    name, params, viewKey, historyKey,
    keepsListOrder: Boolean(changedPagingParam) || savedPositions.has(historyKey),
    buildUrl: (changes) => buildViewUrl(name, { ...params, ...changes }),
  };
  view = ((params.incident && VIEWS.get(name)) || createIncidentsView)(route);
  view.onFirstRender = () => {
    releaseMinHeights(main);
    const pagedSection = changedPagingParam && main.querySelector(`[data-pages="${changedPagingParam}"]`)?.closest("section");
    const savedPosition = savedPositions.get(historyKey);
    if (savedPosition) {
      scrollTo(0, savedPosition.scrollY);
      restoreFocus(main, savedPosition.focusId);
    } else if (pagedSection) {
      pagedSection.scrollIntoView();
      pagedSection.querySelector("h2").focus({ preventScroll: true });
    }
  };
  document.title = [view.title, params.incident, "Spreadwatch"].filter(Boolean).join(" · ");
  nav.replaceChildren(...Object.entries(params.incident ? TAB_LABELS : {}).map(([tab, label]) =>
    h("a", { href: buildViewUrl(tab, { incident: params.incident }), "aria-current": tab === name && "page" }, label)));
  searchForm.hidden = !params.incident;
  if (name === "search" || previousRoute?.name === "search") searchForm.q.value = (name === "search" && params.q) || "";
  if (previousRoute?.params.incident !== params.incident) {
    incidentStatus = undefined;
    setTrustStatuses([]);
  }
  if (previousRoute?.name !== name || ["incident", "user", "claim", "thread"].some((key) => previousRoute.params[key] !== params[key])) {
    replaceContent(h("p", { class: "empty loading" }, "Loading…"));
    scrollTo(0, 0);
    if (!document.activeElement.matches("header input")) main.focus({ preventScroll: true });
  }
  pollView();
}

// Replace the main element's content with `nodes`, releasing its Plotly charts first.
function replaceContent(...nodes) {
  main.querySelectorAll(".js-plotly-plot").forEach((plot) => Plotly.purge(plot));
  main.replaceChildren(...nodes);
}

// Load and render the current view, and schedule the next poll. A later call supersedes this one.
async function pollView() {
  const pollId = ++latestPollId;
  clearTimeout(pollTimer);
  const statusInterval = setInterval(() => pollId === latestPollId && fetchIncidentStatus().catch(reportFault), POLL_INTERVAL_MS);
  try {
    if (!location.hash && (await redirectToOnlyIncident())) return;
    const statusPromise = fetchIncidentStatus();
    if (view.onFirstRender && route.params.incident) setTimeout(() => showPreview(pollId, statusPromise).catch(() => {}), PREVIEW_DELAY_MS);
    const { incident } = route.params;
    const [newStatus, trustStatuses] = await Promise.all([statusPromise, incident ? getJson("trust", { incident }) : [], view.load()]);
    if (pollId !== latestPollId) return;
    setTrustStatuses(trustStatuses);
    const isReplayedAgain = incidentStatus && incidentStatus.generation !== newStatus.generation;
    incidentStatus = newStatus;
    if (isReplayedAgain) {
      discardListOrders();
      return pollView();
    }
    [isConnected, view.hasData] = [true, true];
    hideFault();
    renderPage();
    view.onFirstRender?.();
    view.onFirstRender = null;
  } catch (error) {
    if (pollId !== latestPollId) return;
    view.hasData &&= !(error instanceof ApiError && error.status < 500);
    if (error.status === 401) return showSignInForm();
    if (error instanceof ApiError && error.status < 500) {
      hideFault();
      replaceContent(renderEmptyState(`Nothing to show: ${error.message}. `, renderViewLink("incidents", {}, "See the incidents.")));
    } else reportFault(error);
  } finally {
    clearInterval(statusInterval);
    if (pollId === latestPollId) dispatchEvent(new Event("polled"));
  }
  pollTimer = setTimeout(() => document.hidden || pollView(), POLL_INTERVAL_MS);
}

// Return the current incident's status, or undefined if the route has no incident. A view may be slow
// while its incident loads, but this request never is, so a timeout means that the server has hung.
async function fetchIncidentStatus() {
  const { incident } = route.params;
  const response = await getJson(incident ? "pulse" : "session", { incident }, { signal: AbortSignal.timeout(STATUS_TIMEOUT_MS) });
  return response.status && response;
}

// Show the incident's counts and top alerts if poll `pollId` is still loading. A large incident takes
// seconds to load, whereas these come directly from the store.
async function showPreview(pollId, statusPromise) {
  const isStillLoading = () => pollId === latestPollId && main.querySelector(":scope > .loading");
  if (!isStillLoading()) return;
  const { incident } = route.params;
  const [{ status }, topUsers] = await Promise.all([statusPromise, getJson("ranking", { incident, alerted: true, limit: PREVIEW_USER_COUNT })]);
  if (!isStillLoading()) return;
  replaceContent(renderCard("preview", `Opening ${incident}…`,
    renderMutedText(`${formatQuantity(status.posts, "post")}, ${formatQuantity(status.claims, "claim")} and ${formatQuantity(status.alerted, "standing alert")}`),
    route.name === "incident" && topUsers.items.length > 0 && renderUserTable(incident, topUsers.items)));
}

// Show `error`, and mark the page as stale. An error in the console's own code also reaches the browser's log.
function reportFault(error) {
  showFault(error);
  isConnected = false;
  const statusLine = main.querySelector(":scope > section");
  if (statusLine?.key === "pulse") statusLine.replaceWith(renderStatusLine(incidentStatus, isConnected));
  if (!(isDisconnection(error) || error instanceof ApiError)) reportError(error);
}

const renderPage = () => patchPage(main, [incidentStatus && renderStatusLine(incidentStatus, isConnected), view.render()]);

// If there is exactly one incident, navigate to it. Return whether there is.
async function redirectToOnlyIncident() {
  const { items } = await getJson("incidents", { limit: 2 });
  if (items.length === 1) location.replace(buildViewUrl("incident", { incident: items[0].incident }));
  return items.length === 1;
}

function showSignInForm() {
  hideFault();
  replaceContent(renderSignInForm(startApp));
  main.querySelector("input").focus();
}

function setTheme(name) {
  document.documentElement.dataset.theme = name;
  themeButton.textContent = name === "dark" ? "Light" : "Dark";
}

function startApp() {
  loadSession();
  openRoute();
}

themeButton.addEventListener("click", () => {
  setTheme((localStorage.theme = themeButton.textContent.toLowerCase()));
  pollView();
});
searchForm.addEventListener("submit", (event) => {
  event.preventDefault();
  const searchText = searchForm.q.value.trim();
  if (searchText) location.hash = buildViewUrl("search", { incident: route.params.incident, q: searchText });
});
addEventListener("keydown", (event) => {
  if (event.target.matches("input:not([type=checkbox]), select") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "v") main.querySelector(".judging .decide button")?.focus();
  if (event.key !== "/") return;
  event.preventDefault();
  searchForm.q.focus();
  searchForm.q.select();
});
addEventListener("hashchange", openRoute);
addEventListener("decided", pollView);
addEventListener("changed", () => view.hasData && renderPage());
addEventListener("rearranged", () => {
  view.onFirstRender = () => releaseMinHeights(main);
  pollView();
});
document.addEventListener("visibilitychange", () => document.hidden || pollView());
document.body.append(...Object.entries(TERMS).map(([name, definition]) =>
  h("div", { id: `term-${name}`, popover: "", class: "card" }, h("h2", {}, name), h("p", {}, definition))));
history.scrollRestoration = "manual";
setTheme(localStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light"));
startApp();
