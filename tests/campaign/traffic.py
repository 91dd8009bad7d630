"""People writing in bursts, as fast as the bot keeps up, and now and then thinking again."""

import random
import time
from collections import deque

from tests.campaign.record import WRITING

MESSAGES_PER_CHAT = 50
MOST_UNHEARD = 150
PATIENCE = 20  # seconds after which an unheard message no longer holds the others back
DOUBLED, EDITED, DELETED, DENIED, SLOW = 0.03, 0.02, 0.05, 0.1, 0.05


def pause_of(message):
    """Seconds in the middle of each response, so that every fault finds turns and drafts under way."""
    chance = random.Random(message.number)
    slow = chance.random() < (0.5 if message.kind in WRITING or message.desk == "slack" else SLOW)
    return chance.uniform(0.1, 1) * slow


class Traffic:
    def __init__(self, world, desks, chance, count, calm):
        """If `calm`, nobody edits or deletes."""
        self.world, self.desks, self.chance, self.count, self.calm = world, desks, chance, count, calm
        self.shares = {name: sum(desk.kinds.values()) for name, desk in desks.items()}
        chats = count / MESSAGES_PER_CHAT / sum(self.shares.values())
        self.chats = {
            name: [world.new_chat(name) for _ in range(max(round(chats * share), 60 // len(desks)))]
            for name, share in self.shares.items()
        }
        self.unheard = []
        self.afterthoughts = deque()

    @property
    def sent(self):
        return len(self.world.record.messages)

    def has_room(self):
        if len(self.unheard) >= MOST_UNHEARD:
            since = time.time() - PATIENCE
            self.unheard = [
                message for message in self.unheard if not message.calls and message.said.at > since
            ]
        return len(self.unheard) < MOST_UNHEARD

    def burst(self):
        chance = self.chance
        (desk,) = chance.choices(list(self.shares), self.shares.values())
        where, kinds = chance.choice(self.chats[desk]), self.desks[desk].kinds
        size = min(chance.choice((1, 1, 2, 4)), self.count - self.sent)
        for kind in chance.choices(list(kinds), kinds.values(), k=size):
            denied = kind in ("approval", "planner") and chance.random() < DENIED
            self.unheard.append(message := self.world.say(where, kind, denied=denied))
            if chance.random() < 0.5:
                self.think_again(message)
            else:
                self.afterthoughts.append(message)
        while len(self.afterthoughts) > 10:
            self.think_again(self.afterthoughts.popleft())

    def think_again(self, message):
        platform, luck = self.world.platforms[message.desk], self.chance.random()
        if luck < DOUBLED:
            platform.redeliver(message.said)
        elif self.calm:
            return
        elif luck < DOUBLED + EDITED:
            self.world.amend(message, delete=False)
        elif luck < DOUBLED + EDITED + DELETED and platform.reports_deletes:
            self.world.amend(message, delete=True)
            self.unheard = [other for other in self.unheard if other is not message]
