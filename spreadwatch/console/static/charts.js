// The Plotly charts and the ego-network graph.
import { h } from "./dom.js";
import {
  COLOUR_SCALE, buildViewUrl, formatCount, formatDecimal, formatDuration, formatQuantity, formatTime, formatUserName,
  getScaleColour, renderMutedText, renderName,
} from "./components.js";
import { RULING_LABELS } from "./decisions.js";

const [BLUE, GREY, ORANGE] = COLOUR_SCALE;
const GRID_COLOUR = "rgba(128, 140, 160, .22)";
const MARGIN = { l: 48, r: 12, t: 8, b: 48 };
const TIME_LABEL_WIDTH = 100; // in pixels: a date, and the space beside it
const TIME_LABEL_STANDOFF = 8; // in pixels, to clear the y axis's lowest label
const MARK_NUMBER_WIDTH = 16; // in pixels: one number of a label, and the space beside it
const MIN_BUCKET_COUNT = 12; // a shorter axis is padded, so that its bars stay narrow

// Remove the "Z" from the ISO timestamp `time`, because Plotly has no time zones.
const stripUtcSuffix = (time) => time.replace("Z", "");
const countTimeLabels = (chartWidth) => Math.max(Math.floor((chartWidth - MARGIN.l - MARGIN.r) / TIME_LABEL_WIDTH), 1);

// Return the smallest integer of the form 1, 2 or 5 times a power of ten that is at least `minStep`.
function getIntegerStep(minStep) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(minStep, 1)));
  return [1, 2, 5, 10].map((factor) => factor * magnitude).find((step) => step >= minStep);
}

// Return a y axis from 0 to the largest of `counts`, with at most four ticks, all of them integers.
function buildCountAxis(text, domain, counts) {
  const maxCount = Math.max(1, ...counts);
  return {
    title: { text, standoff: 6 }, domain, gridcolor: GRID_COLOUR, zerolinecolor: GRID_COLOUR, automargin: true,
    range: [0, maxCount * 1.05], dtick: getIntegerStep(maxCount / 3), tickformat: ",d",
  };
}

// Return a chart container, `height` pixels high. `buildFigure` takes its width and returns Plotly's
// traces and layout. It is called again only when `data`, the width or the theme's colour changes.
function renderChart(label, height, data, buildFigure) {
  function drawChart(node) {
    const { color, fontFamily } = getComputedStyle(document.body);
    const signature = JSON.stringify([data, color, node.clientWidth]);
    if (node.drawnSignature === signature) return;
    node.drawnSignature = signature;
    const { traces, layout } = buildFigure(node.clientWidth);
    const commonLayout = {
      height, paper_bgcolor: "transparent", plot_bgcolor: "transparent", showlegend: false, dragmode: false,
      font: { color, family: fontFamily, size: 12 }, margin: { ...MARGIN },
    };
    Plotly.react(node, traces, { ...commonLayout, ...layout }, { displayModeBar: false, responsive: true });
  }
  return h("div", { class: "chart", key: label, drawChart, role: "img", "aria-label": label, style: `height:${height}px` });
}

// Return the layout and helpers for an x axis with one position per time bucket. A dotted line marks
// each omitted gap. It has only as many labels as fit in `chartWidth` pixels.
function buildBucketAxis({ times, seconds: bucketSeconds }, chartWidth) {
  const starts = times.map(Date.parse);
  const axisEnd = Math.max(times.length, MIN_BUCKET_COUNT);
  const tickStep = Math.ceil((axisEnd + 1) / countTimeLabels(chartWidth));
  const tickIndices = times.map((_, index) => index).filter((index) => index % tickStep === 0);
  const getDate = (index) => times[index]?.slice(0, 10);
  const formatTick = (index) =>
    `${times[index].slice(11, bucketSeconds < 60 ? 19 : 16)}<br>${getDate(index) === getDate(index - tickStep) ? "" : getDate(index)}`;
  const gapPositions = starts.flatMap((start, index) => (index && start - starts[index - 1] > bucketSeconds * 1000 ? [index - 0.5] : []));
  return {
    buildBarTrace: (name, y, color, yaxis) =>
      ({ type: "bar", name, y, yaxis, marker: { color }, customdata: times.map(formatTime), hovertemplate: "%{customdata}: %{y:,}" }),
    // A `time` outside every bucket is placed at the end of the bucket before it, or at the start.
    getXPosition(time) {
      const bucketIndex = starts.findLastIndex((start) => start <= Date.parse(time));
      return bucketIndex < 0 ? -0.5 : bucketIndex - 0.5 + Math.min((Date.parse(time) - starts[bucketIndex]) / bucketSeconds / 1000, 1);
    },
    layout: {
      bargap: 0.12,
      xaxis: {
        anchor: "y2", tickvals: tickIndices, ticktext: tickIndices.map(formatTick),
        showgrid: false, zeroline: false, tickangle: 0, ticklabelstandoff: TIME_LABEL_STANDOFF, range: [-1, axisEnd],
      },
      shapes: gapPositions.map((x) =>
        ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: { color: GRID_COLOUR, width: 1, dash: "dot" } })),
    },
  };
}

// Return a caption that gives a histogram's bucket width.
export const renderScaleCaption = ({ seconds: bucketSeconds }) =>
  renderMutedText(`A bar is ${formatDuration(bucketSeconds)}; a dotted line is a long silence`);

export const renderActivityChart = (activity) => renderChart("Posts and alerts over time", 240, activity, (width) => {
  const { buildBarTrace, layout } = buildBucketAxis(activity, width);
  return {
    traces: [buildBarTrace("posts", activity.posts, BLUE, "y"), buildBarTrace("alerts raised", activity.alerts, ORANGE, "y2")],
    layout: {
      ...layout, yaxis: buildCountAxis("posts", [0.44, 1], activity.posts), yaxis2: buildCountAxis("alerts", [0, 0.32], activity.alerts),
    },
  };
});

// By kind of point: [legend label, colour, symbol, size].
const MARKER_STYLES = {
  reply: ["replied", GREY, "circle", 5],
  "passed on": ["passed it on", ORANGE, "triangle-right", 8],
  challenge: ["challenged it", BLUE, "x", 7],
  start: ["started a thread", ORANGE, "diamond", 10],
};

// Return Plotly's shapes and annotations for `marks`, which have an `x`: a line each, with its number in
// `renderMarkList` between the two plots. Labels that would overlap become one range, centred on its marks.
// `numberWidth` is MARK_NUMBER_WIDTH in units of the x axis.
function buildMarkLayout(marks, numberWidth) {
  const { color, backgroundColor } = getComputedStyle(document.body);
  const buildLabel = (firstIndex, lastIndex) => ({
    firstIndex, x: (marks[firstIndex].x + marks[lastIndex].x) / 2,
    ...(firstIndex === lastIndex ? { text: String(firstIndex + 1), width: numberWidth } : { text: `${firstIndex + 1}–${lastIndex + 1}`, width: 2 * numberWidth }),
  });
  const labels = [];
  for (const index of marks.keys()) {
    let label = buildLabel(index, index);
    while (labels.length && label.x - labels.at(-1).x < (label.width + labels.at(-1).width) / 2) label = buildLabel(labels.pop().firstIndex, index);
    labels.push(label);
  }
  return {
    shapes: marks.map(({ x, kind }) =>
      ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: { color, width: 1.5, dash: kind === "denial" ? "dash" : "solid" } })),
    annotations: labels.map(({ x, text }) =>
      ({ x, text, yref: "paper", y: 0.72, yanchor: "middle", showarrow: false, bgcolor: color, font: { color: backgroundColor } })),
  };
}

// Return a sentence on the posting rate around `mark`.
function describeRates({ posts_per_hour_before: before, posts_per_hour_after: after, span_seconds: spanSeconds }) {
  const formatRate = (rate) => `${formatQuantity(rate < 10 ? rate : Math.round(rate), "post")} an hour`;
  const span = formatDuration(spanSeconds);
  if (before == null && after == null) return "It is too early to give a rate.";
  if (before == null) return `The claim had only just begun; ${formatRate(after)} in the ${span} after.`;
  if (after == null) return `${formatRate(before)} in the ${span} before; nothing later has arrived yet.`;
  return `${formatRate(before)} before, ${formatRate(after)} after, over ${span} each.`;
}

// Return the numbered key to `marks`, those of a claim's chart, or false if there is none.
export const renderMarkList = (marks) => marks.length > 0 && h("div", { class: "stack", key: "marks" },
  h("ol", { class: "marks", "aria-label": "Verdicts and denials" }, marks.map((mark) => h("li", {},
    h("strong", {}, mark.kind === "denial" ? "Denial" : `Verdict: ${RULING_LABELS[mark.label]}`),
    mark.thread_count > 1 && ` in ${formatCount(mark.thread_count)} threads`, " ", renderMutedText(formatTime(mark.time)), h("p", {}, describeRates(mark))))),
  renderMutedText("A solid line is a verdict, and a dashed one a denial. Rates leave out challenges, and a change need not be the mark's effect."));

// Return a claim's post histogram, above a scatter plot of its posts by time and thread, with its `marks`.
// Each point is [time, thread index, kind].
export const renderSpreadChart = ({ growth, dots: points, marks }) => renderChart("How the claim spread", 380, [growth, points, marks], (width) => {
  const { buildBarTrace, getXPosition, layout } = buildBucketAxis(growth, width);
  const markerTraces = Object.entries(MARKER_STYLES).map(([kind, [name, color, symbol, size]]) => {
    const kindPoints = points.filter((point) => point[2] === kind);
    return {
      name, mode: "markers", yaxis: "y2", marker: { color, symbol, size }, hovertemplate: "%{customdata}, thread %{y}",
      x: kindPoints.map(([time]) => getXPosition(time)), y: kindPoints.map(([, threadIndex]) => threadIndex + 1),
      customdata: kindPoints.map(([time]) => formatTime(time)),
    };
  });
  const threadCount = Math.max(1, ...points.map(([, threadIndex]) => threadIndex + 1));
  const [axisStart, axisEnd] = layout.xaxis.range;
  const { shapes, annotations } = buildMarkLayout(marks.map(({ time, kind }) => ({ kind, x: getXPosition(time) })),
    MARK_NUMBER_WIDTH * (axisEnd - axisStart) / (width - MARGIN.l - MARGIN.r));
  return {
    traces: [{ ...buildBarTrace("posts", growth.posts, BLUE, "y"), showlegend: false }, ...markerTraces],
    layout: {
      ...layout, shapes: [...layout.shapes, ...shapes], annotations,
      showlegend: true, legend: { orientation: "h", y: 1.02, yanchor: "bottom", itemclick: false },
      yaxis: buildCountAxis("posts", [0.76, 1], growth.posts),
      yaxis2: { ...buildCountAxis("thread", [0, 0.68], [threadCount]), range: [threadCount + 0.7, 0.3], zeroline: false, tick0: 1,
        dtick: Math.ceil(threadCount / 8) },
    },
  };
});

export const renderScoreChart = (points) => renderChart("Score over time", 220, points, (width) => {
  const getCoordinates = (subset) => ({ x: subset.map((point) => stripUtcSuffix(point.time)), y: subset.map((point) => point.score) });
  const buildMarkerTrace = (cause, color, symbol) => ({
    ...getCoordinates(points.filter((point) => point.cause === cause)), name: `at a ${cause}`, mode: "markers",
    marker: { color, symbol, size: points.length > 60 ? 5 : 9 }, hovertemplate: "%{y:.2f}",
  });
  const lineTrace = { ...getCoordinates(points), mode: "lines", line: { shape: "hv", color: GREY }, hoverinfo: "skip", showlegend: false };
  // Return the time that is `minutes` after the first point.
  const getOffsetTime = (minutes) => stripUtcSuffix(new Date(Date.parse(points[0].time) + minutes * 60_000).toISOString());
  const isSingleInstant = points.length > 0 && points[0].time === points.at(-1).time;
  return {
    traces: [lineTrace, buildMarkerTrace("post", BLUE, "circle"), buildMarkerTrace("verdict", ORANGE, "diamond")],
    layout: {
      showlegend: true, legend: { orientation: "h", y: 1.2, itemclick: false }, margin: { l: 36, r: 12, t: 28, b: MARGIN.b },
      xaxis: { type: "date", showgrid: false, nticks: countTimeLabels(width) + 1, tickangle: 0, ticklabelstandoff: TIME_LABEL_STANDOFF,
        ...(isSingleInstant && { range: [getOffsetTime(-40), getOffsetTime(40)] }) },
      yaxis: { range: [-0.05, 1.05], dtick: 0.25, gridcolor: GRID_COLOUR, zerolinecolor: GRID_COLOUR },
    },
  };
});

// Return the marker of a user, whose colour shows their score. An alert makes it a diamond.
const renderMarker = ({ alerted, score }) => h("i", { class: alerted && "alerted", style: `background:${getScaleColour(score ?? 0.5)}` });

// Return the legend of the ego-network of `user`.
function renderEgoLegend(user) {
  const renderEntry = (symbol, ...label) => h("span", {}, symbol, h("span", {}, label));
  const renderLine = (className) => h("svg", { "aria-hidden": "true" }, h("line", { class: className, x1: 0, y1: "50%", x2: "100%", y2: "50%" }));
  const colourScale = h("span", { class: "scale", style: `background:linear-gradient(to right, ${COLOUR_SCALE})` });
  return h("div", { class: "ego-legend soft", key: "legend", role: "group", "aria-label": "Legend" },
    renderEntry(h("span", { class: "centre" }, renderMarker(user)), "Centre: ", renderName(formatUserName(user)), ", among their closest neighbours"),
    h("span", {}, "Score 0", colourScale, "1 (grey if unscored)"),
    renderEntry(renderMarker({ alerted: true }), "Has an alert"),
    renderEntry(renderLine("spoke"), "Replies with this user"),
    renderEntry(renderLine("between"), "Replies between neighbours"));
}

// Return the graph of `user` and `neighbours`, and its legend. The neighbours are arranged in two
// columns in the order of `circlePositions`, so that every name has its own line.
export function renderEgoNetwork(incident, user, { circlePositions, neighbours, edges }) {
  const neighboursBySide = Map.groupBy(neighbours.toSorted((a, b) => circlePositions[b.user_id][1] - circlePositions[a.user_id][1]),
    (neighbour) => (circlePositions[neighbour.user_id][0] < 0 ? -1 : 1));
  const positions = new Map([[user.user_id, [50, 50]]]);
  for (const [side, users] of neighboursBySide) {
    users.forEach((neighbour, index) => {
      const y = (index + 0.5) / users.length;
      positions.set(neighbour.user_id, [50 + side * (7 + 13 * Math.sin(Math.PI * y)), 100 * y]);
    });
  }
  const renderEdge = (endpoints) => {
    const [[x1, y1], [x2, y2]] = endpoints.map((userId) => positions.get(userId).map((percentage) => `${percentage}%`));
    return h("line", { x1, y1, x2, y2, class: endpoints.includes(user.user_id) ? "spoke" : "between" });
  };
  const drawnEdges = edges.filter((endpoints) => endpoints.every((userId) => positions.has(userId)));
  const renderNeighbour = (neighbour) => {
    const [x, y] = positions.get(neighbour.user_id);
    const style = `top:${y}%;${x < 50 ? `right:${100 - x}%` : `left:${x}%`};max-width:${Math.min(x, 100 - x)}%`;
    return h("a", { key: neighbour.user_id, class: x < 50 ? "left" : "right", style, href: buildViewUrl("user", { incident, user: neighbour.user_id }),
      title: `${formatUserName(neighbour)}, score ${formatDecimal(neighbour.score)}` },
      renderMarker(neighbour), h("bdi", {}, formatUserName(neighbour)));
  };
  const height = 30 + 26 * Math.max(...[...neighboursBySide.values()].map((users) => users.length));
  return [
    h("div", { class: "ego", key: "ego", role: "group", "aria-label": "The ego-network", style: `height:${height}px` },
      h("svg", { "aria-hidden": "true" }, drawnEdges.map(renderEdge)), h("span", { class: "centre" }, renderMarker(user)),
      neighbours.map(renderNeighbour)),
    renderEgoLegend(user),
  ];
}
