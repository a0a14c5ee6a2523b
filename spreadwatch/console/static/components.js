// Formatters and small components that the views share.
import { buildQuery } from "./api.js";
import { h } from "./dom.js";
import { getTrustStatus } from "./trust.js";

export const TERMS = await (await fetch("terms.json")).json();
export const COLOUR_SCALE = ["#2b7bc4", "#b9c0ca", "#e06c00"];

export const buildViewUrl = (view, params) => `#/${view}?${buildQuery(params)}`;
export const formatCount = (count) => (count == null ? "–" : count.toLocaleString("en"));
// Return `count` with the singular or plural of `noun`, such as "3 posts".
export const formatQuantity = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
export const formatDecimal = (value) => (value == null ? "–" : value.toFixed(2));
export const formatTime = (time) => (time ? time.slice(0, 16).replace("T", " ") : "–");
// Return `share` as a whole percentage, without rounding to 0% or 100%.
export const formatPercentage = (share) =>
  (share > 0 && share < 0.01 ? "under 1%" : share > 0.99 && share < 1 ? "over 99%" : `${Math.round(share * 100)}%`);
// Return whether `userId` stands for an account that is known only by its handle.
export const isPlaceholderId = (userId) => userId.startsWith("handle:");
export const formatUserName = ({ screen_name: handle, user_id: userId }) => (handle ? `@${handle}` : isPlaceholderId(userId) ? "An unnamed account" : userId);
// Return the truthy elements of `nodes`, with `separator` between them.
export const joinNodes = (nodes, separator) => nodes.filter(Boolean).map((node, index) => [index > 0 && separator, node]);

const graphemeSegmenter = new Intl.Segmenter();

// Return `text` cut to at most `maxLength` UTF-16 units, and never inside a character such as an emoji.
const truncateText = (text, maxLength) => text.slice(0, graphemeSegmenter.segment(text).containing(maxLength)?.index);

// Return `text` without its URLs, unless it has nothing else, cut to `maxLength` with an ellipsis.
export function formatWording(text, maxLength) {
  const wording = text.replace(/\s*\bhttps?(:\/\/\S+|[:/]*…)/g, "").replace(/\s+/g, " ").trim() || text;
  return wording.length > maxLength ? `${truncateText(wording, maxLength)}…` : wording;
}

// Return `name` isolated, so that right-to-left letters do not reorder the text beside it.
export const renderName = (name) => h("bdi", {}, name);

// Return `seconds` in its largest whole unit, such as "2 hours".
export function formatDuration(seconds) {
  const [unitSeconds, unit] = [[86400, "day"], [3600, "hour"], [60, "minute"]].find(([unitSeconds]) => seconds >= unitSeconds) ?? [1, "second"];
  return formatQuantity(Math.floor(seconds / unitSeconds), unit);
}

export const renderEmptyState = (...children) => h("p", { class: "empty" }, children);
export const renderMutedText = (...children) => h("span", { class: "soft" }, children);
export const renderRow = (...children) => h("div", { class: "row" }, children);
export const renderTag = (label, tone = "") => h("span", { class: `tag ${tone}` }, label);
export const renderViewLink = (view, params, ...children) => h("a", { href: buildViewUrl(view, params) }, children);
export const renderDownloadLink = (filename, params, label) =>
  h("a", { class: "button", href: `api/export/${filename}?${buildQuery(params)}`, download: "" }, label);
// Return a link to `url`, or false unless it is an http or https URL.
export const renderExternalLink = (url, label) => /^https?:\/\//.test(url ?? "") && h("a", { href: url, target: "_blank", rel: "noreferrer" }, label);
// Return a button that opens the definition of the glossary term `name`.
export const renderTermButton = (name, label = name) =>
  h("button", { type: "button", class: "term", popovertarget: `term-${name}`, title: TERMS[name] }, label);
export const renderTile = (label, value, detail) => h("div", { class: "tile" }, h("span", {}, label), h("strong", {}, value), h("span", {}, detail));

export const renderCard = (key, title, controls, ...body) =>
  h("section", { class: "card", key }, title && renderRow(h("h2", { class: "grow", tabindex: -1 }, title), controls), body);

// Return the CSS colour on COLOUR_SCALE for `value` in [0, 1].
export const getScaleColour = (value) =>
  `color-mix(in srgb, ${COLOUR_SCALE[value < 0.5 ? 0 : 2]} ${Math.abs(value - 0.5) * 200}%, ${COLOUR_SCALE[1]})`;

// Return `value` in [0, 1] as a number and a bar.
export const renderMeter = (value) => value == null ? "–" : h("span", { class: "meter" }, formatDecimal(value),
  h("span", { "aria-hidden": "true" }, h("i", { style: `width:${value * 100}%;background:${getScaleColour(value)}` })));

// Return a tag that says that `userId` is trusted or has a pending trust decision, or else false.
export function renderTrustTag(userId) {
  const { trusted, decisions } = getTrustStatus(userId);
  const latest = decisions.at(-1);
  if (latest?.waiting) return renderTag(`${latest.decision}: waiting to be applied`, "waiting");
  return trusted && h("span", { class: "tag cool", title: `Trusted by ${latest ? (latest.by ?? "someone") : "the --trust file"}` }, "trusted");
}

export const renderUserLink = (incident, user) => [
  h("a", { class: "who", href: buildViewUrl("user", { incident, user: user.user_id }) }, renderName(formatUserName(user))),
  [user.verified && renderTag("verified", "cool"), renderTrustTag(user.user_id)].map((tag) => tag && [" ", tag]),
];

const MAX_TEXT_LENGTH = 600;
const MAX_TEXT_LINES = 12;
const EXCERPT_LINES = 8;

// Return `text` as a paragraph or, if it is long, as an excerpt that expands.
export function renderPostText(text) {
  if (text == null) return h("p", { class: "text soft" }, "No text is stored.");
  const lines = text.split("\n");
  if (text.length <= MAX_TEXT_LENGTH && lines.length <= MAX_TEXT_LINES) return h("p", { class: "text" }, text);
  const excerpt = truncateText(lines.slice(0, EXCERPT_LINES).join("\n"), MAX_TEXT_LENGTH - 100);
  return h("details", { class: "long" },
    h("summary", {}, h("span", { class: "text" }, excerpt, "…"), h("span", { class: "more" }, "Show the whole post"),
      h("span", { class: "less" }, "Show less")),
    h("p", { class: "text" }, text));
}

// Return `post` as a blockquote, with `annotations` after its author and time.
export const renderPost = (incident, post, className, ...annotations) => h("blockquote", { class: className },
  renderRow(renderUserLink(incident, post), renderMutedText(formatTime(post.time)), annotations, renderExternalLink(post.url, "Original")),
  renderPostText(post.text));

// Return a table with one row per record. `columns` has [heading, renderCell] pairs.
export function renderTable(records, getKey, columns) {
  const makeCellRenderer = (record) => ([heading, renderCell]) =>
    h("td", { "data-label": heading.textContent ?? heading }, h("span", {}, renderCell(record)));
  const rows = records.map((record) => h("tr", { key: getKey(record) }, columns.map(makeCellRenderer(record))));
  return h("table", {}, h("thead", {}, h("tr", {}, columns.map(([heading]) => h("th", { scope: "col" }, heading)))), h("tbody", {}, rows));
}

export const renderUserTable = (incident, users, ...extraColumns) => renderTable(users, (user) => user.user_id, [
  ["User", (user) => [renderUserLink(incident, user), user.alerted && [" ", renderTag("alert", "warm")]]],
  ...extraColumns,
  [renderTermButton("Role"), (user) => user.role ?? "only replied to"],
  [renderTermButton("Score"), (user) => renderMeter(user.score)],
]);

// Return a select element that sets the URL parameter `paramName` and resets the page offset.
// `choices` maps each value to its label.
export function renderFilterSelect(label, paramName, choices, route, selectedValue = route.params[paramName] ?? "") {
  const applyFilter = (event) => (location.hash = route.buildUrl({ [paramName]: event.target.value, offset: null }));
  const options = Object.entries(choices).map(([value, optionLabel]) =>
    h("option", { value, selected: value === selectedValue }, optionLabel));
  return h("select", { "aria-label": label, key: paramName, onchange: applyFilter }, options);
}
