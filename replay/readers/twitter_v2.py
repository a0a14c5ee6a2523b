"""X's API v2: pages, streams and flattened tweets, under the old field names or the new."""

from collections.abc import Iterator, Mapping

import msgspec
from msgspec import Struct

from spreadwatch.core.events import Delete, Post, Time
from spreadwatch.replay.options import EditHistory, ParsedItem
from spreadwatch.replay.readers.posts import clean_tweet_text, extract_retweet_prefix, mark_as_quote


class _Metrics(Struct):
    followers_count: int | None = None
    like_count: int | None = None


class _User(Struct):
    id: str | None = None
    username: str | None = None
    verified: bool | None = None
    public_metrics: _Metrics | None = None


class _Entities(Struct):
    mentions: list[_User] | None = None


class _Note(Struct):
    """The full text of a long tweet."""

    text: str = ""


class _Deletion(Struct):
    """A deletion from a compliance stream."""

    event_at: Time
    tweet: _Tweet | None = None
    post: _Tweet | None = None


class _Tweet(Struct):
    """A tweet, or a reference to one, which has only `type` and `id` unless it is flattened."""

    id: str = ""
    type: str | None = None
    text: str = ""
    note_tweet: _Note | None = None
    note_post: _Note | None = None
    created_at: Time | None = None
    author_id: str | None = None
    author: _User | None = None
    entities: msgspec.Raw = msgspec.Raw()  # decoded only if needed
    conversation_id: str | None = None
    in_reply_to_user_id: str | None = None
    referenced_tweets: list[_Tweet] | None = None
    referenced_posts: list[_Tweet] | None = None
    edit_history_tweet_ids: list[str] | None = None
    edit_history_post_ids: list[str] | None = None
    delete: _Deletion | None = None

    @property
    def plain_text(self) -> str:
        note = self.note_tweet or self.note_post
        return clean_tweet_text((note and note.text) or self.text)

    def find_referenced_tweet(
        self, included: Mapping[str, _Tweet], *reference_types: str
    ) -> _Tweet | None:
        """Return the first referenced tweet of `reference_types`, from `included` if present."""
        for tweet in self.referenced_tweets or self.referenced_posts or ():
            if tweet.type in reference_types:
                return included.get(tweet.id, tweet)
        return None

    def find_mentioned_user_id(self, username: str | None) -> str | None:
        """Return the id that the tweet's mentions give for `username`, or None."""
        entities = _decode_entities(self.entities) if username and self.entities else None
        mentions = (entities and entities.mentions) or ()
        return next((user.id for user in mentions if user.username == username), None)

    def find_ancestor_id(self, included: Mapping[str, _Tweet]) -> str:
        """Return the id of the furthest ancestor that the tweet names, or else its own id.

        X gives a quote its own conversation id.
        """
        if self.conversation_id and self.conversation_id != self.id:
            return self.conversation_id
        parent = self.find_referenced_tweet(included, "replied_to") or self.find_referenced_tweet(
            included, "quoted"
        )
        return parent.conversation_id or parent.id if parent else self.id


class _Includes(Struct):
    users: list[_User] | None = None
    tweets: list[_Tweet] | None = None
    posts: list[_Tweet] | None = None


class _Page(Struct):
    data: list[_Tweet] | _Tweet | None = None
    includes: _Includes | None = None
    id: str | None = None  # set if the record is a flattened tweet rather than a page


_decode_page = msgspec.json.Decoder(_Page).decode
_decode_tweet = msgspec.json.Decoder(_Tweet).decode
_decode_entities = msgspec.json.Decoder(_Entities | None).decode
_EMPTY_USER, _EMPTY_INCLUDES = _User(), _Includes()


def read_v2(record: bytes, incident: str) -> Iterator[ParsedItem]:
    """Yield the posts, edit histories, deletions and skip reasons in a page or flattened tweet."""
    page = _decode_page(record)
    tweets, includes = (
        _decode_tweet(record) if page.id else page.data,
        page.includes or _EMPTY_INCLUDES,
    )
    if tweets is None:
        yield "notices"
        return
    users = {user.id: user for user in includes.users or ()}
    included = {tweet.id: tweet for tweet in includes.tweets or includes.posts or ()}
    for tweet in tweets if isinstance(tweets, list) else [tweets]:
        if tweet.delete and (deleted := tweet.delete.tweet or tweet.delete.post):
            yield Delete(incident, deleted.id, tweet.delete.event_at)
        elif not tweet.id:
            yield "notices"
        else:
            if (
                len(
                    version_ids := tweet.edit_history_tweet_ids or tweet.edit_history_post_ids or ()
                )
                > 1
            ):
                yield EditHistory(version_ids)
            yield _build_post(tweet, users, included, incident)


def _build_post(
    tweet: _Tweet, users: Mapping[str | None, _User], included: Mapping[str, _Tweet], incident: str
) -> Post:
    """Convert `tweet` to a post of `incident`. `users` and `included` are its page's, by id."""
    author = tweet.author or users.get(tweet.author_id) or _EMPTY_USER
    user_id, metrics = tweet.author_id or author.id, author.public_metrics or _Metrics()
    if not (user_id and tweet.created_at):
        raise ValueError(f"tweet {tweet.id} was collected without author_id or created_at")
    post = Post(
        incident,
        tweet.id,
        tweet.conversation_id or tweet.id,
        user_id,
        tweet.created_at,
        tweet.plain_text,
        screen_name=author.username,
        followers=metrics.followers_count,
        favourites=metrics.like_count,
        verified=author.verified,
    )
    if original := tweet.find_referenced_tweet(included, "retweeted", "reposted"):
        post.thread_id, post.repost = original.find_ancestor_id(included), True
        source = original.author or users.get(original.author_id) or _EMPTY_USER
        post.parent_id, post.parent_screen_name = original.id, source.username
        extract_retweet_prefix(post)
        post.parent_user_id = (
            original.author_id or source.id or tweet.find_mentioned_user_id(post.parent_screen_name)
        )
        post.text = original.plain_text if original.text else post.text
    elif parent := tweet.find_referenced_tweet(included, "replied_to"):
        post.thread_id = tweet.conversation_id or parent.id
        post.parent_id, post.parent_user_id = parent.id, tweet.in_reply_to_user_id
    elif quoted := tweet.find_referenced_tweet(included, "quoted"):
        mark_as_quote(post, quoted.id, quoted.author_id, quoted.find_ancestor_id(included))
    return post
