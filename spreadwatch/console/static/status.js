// The line at the top of each view that says whether its incident is moving.
import { formatCount, formatDuration, formatTime, renderMutedText, renderName, renderRow, renderTag, renderViewLink } from "./components.js";
import { h } from "./dom.js";

const IDLE_THRESHOLD_SECONDS = 30;

// Return a tag that says whether the incident is lagging, has ended, is live or is idle. For a day
// that has ended, return null unless it is lagging.
function renderFeedTag({ lag, quiet: idleSeconds, ended: hasEnded, current_day: currentDay }) {
  if (lag) return renderTag(`${formatCount(lag)} waiting for a worker`, "waiting");
  if (currentDay) return null;
  if (hasEnded) return renderTag("The replay has ended");
  if (lag == null) return renderTag("Kafka is not answering", "warm");
  return idleSeconds < IDLE_THRESHOLD_SECONDS ? renderTag("Live", "cool") : renderTag(`No new events for ${formatDuration(idleSeconds)}`);
}

// Return the status line for `pulse`, the last response of /api/pulse, which is stale unless `isConnected`.
export function renderStatusLine(pulse, isConnected) {
  const { incident, latest_post: latestPostTime } = pulse.status;
  return h("section", { key: "pulse" }, renderRow(
    renderViewLink("incident", { incident }, h("strong", {}, h("bdi", {}, incident))),
    pulse.current_day && renderTag("This day has ended"),
    isConnected ? renderFeedTag(pulse) : renderTag("Not updating", "warm"),
    renderMutedText(`Latest post ${formatTime(latestPostTime)}`),
    pulse.current_day && renderViewLink("incident", { incident: pulse.current_day }, "Go to the current day, ", renderName(pulse.current_day))));
}
