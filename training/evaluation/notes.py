"""The notes under the tables and plots of an evaluation report."""

SCORES = (
    "Each user's score at their first post, against their final label, with 95% intervals from"
    " resampling threads. Guessing gives an AUC of 0.5 and an average precision equal to the"
    " spreader share. risk is the thread's risk, with no network. paper is the paper's GCN, frozen,"
    " which runs here on 16 text dimensions and 8 links. counts is known intensity alone."
)
LEARNING = (
    "Users in equal groups, by the order of their first posts. default is refreshed, and no-refresh"
    " is the same model frozen. offline is trained on the incident's own threads before the split,"
    " and is then frozen. Small groups give rough figures."
)
GROUPING = (
    "B-cubed over the threads that people filed under claims. For a thread, precision is the share"
    " of its group that was filed with it, and recall the share of those filed with it that are in"
    " its group. The grouping is fitted without the incident that it is measured on."
)
DESK = (
    "The rumour threads that are judged within their first hour, working from the queue of threads"
    " or from that of claims. The dataset's labels stand in for the desk's answers. A check of a"
    " claim judges only those of its threads so far that have the label of the one that was read."
)
FIRST_HOUR = (
    "The same for everyone whose first post came in its thread's first hour. These are the same"
    " users whatever the delay, but some were scored after the verdict, which is no prediction."
)
CALIBRATION = "Ten bins of score. On the diagonal, a score is the probability that it claims to be."
ALERTS = (
    "An early alert is a user's first, caused by a post in a thread with no verdict yet. Early"
    " precision is the share of those whose thread was then judged a rumour. Early spreaders, and"
    " precision for all alerts, are the shares who end with an intensity of 0.5 or more; alerting"
    " on everyone would give the spreader share. Starters are spreaders who started a rumour"
    " thread. Minutes gained is the median lead on the verdict."
)
LOAD = (
    "A rumour thread was judged a rumour and did not prove true. Load is the users ever alerted for"
    " each of those. Coverage is the share of their reposts whose parent post is by an alerted"
    " user. The last two rows of an incident know the final verdicts."
)
RANKINGS = (
    "The accounts are ranked on the events before the median rumour thread. Each figure is the"
    " share of the later rumour reposts that the top accounts drew. Rumour posts, the count of an"
    " account's own, is the baseline."
)
CONDUCT = (
    "For the first model, over all incidents: the users whose posts in rumour threads RumourEval's"
    " annotators all labelled. Each counts in the first column that fits them."
)
VERIFIED = "For the first model. Newsrooms start most of PHEME's rumours."
CHALLENGERS = (
    "For the first model, over all incidents. Challengers are users whose replies RumourEval's"
    " annotators all labelled deny or query; the others replied in the same threads."
)
