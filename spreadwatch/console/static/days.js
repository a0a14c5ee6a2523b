// A user's reviews on the earlier days of a feed.
import { renderMutedText, renderName, renderViewLink } from "./components.js";
import { renderDecisionItem } from "./decisions.js";
import { h } from "./dom.js";

// Return the first `limit` of `reviews`, the earlier reviews of `userId`, each with a link to its day.
export const renderEarlierReviews = (userId, reviews, limit = Infinity) => reviews.length > 0 && h("div", { key: "earlier-reviews" },
  renderMutedText("Reviewed on earlier days", reviews.length > limit && ` (the latest ${limit} of ${reviews.length})`),
  h("ul", { "aria-label": "Reviews on earlier days" }, reviews.slice(0, limit).map((review) =>
    renderDecisionItem(review, h("p", { class: "soft" }, renderViewLink("user", { incident: review.incident, user: userId }, renderName(review.incident)))))));
