"""The one list that orders the stages: cheap checks first, money last."""

from gateway.stages.authenticate import Authenticate
from gateway.stages.cache_guard import CacheGuard
from gateway.stages.context import Context
from gateway.stages.freeze_volatile import FreezeVolatile
from gateway.stages.identify import Identify
from gateway.stages.loop_guard import LoopGuard
from gateway.stages.mask import Mask
from gateway.stages.output_contract import OutputContract
from gateway.stages.reserve import Reserve
from gateway.stages.route import Route
from gateway.stages.screen import Screen
from gateway.stages.scrub import Scrub
from gateway.stages.settle import Settle
from gateway.stages.thinking import Thinking
from gateway.stages.tool_policy import HostedTools, ToolPolicy
from gateway.stages.translate import Translate
from gateway.stages.upstream import Upstream
from gateway.stages.validate import Validate

REQUEST = (Authenticate, Validate, Identify, Screen, LoopGuard, HostedTools, Mask, Context, Route)
ATTEMPT = (FreezeVolatile, Translate, Thinking, CacheGuard, Reserve, Upstream)
ALWAYS = Settle
REPLY = (Mask, ToolPolicy, OutputContract, Scrub)

OUTSIDE_CONVERSATIONS = (Authenticate, Validate, Identify, Mask, Route, Thinking, Reserve, Upstream)
"""All that embeddings and a stage's own model calls pass through before `settle`."""
IN_COMPACTION = (*OUTSIDE_CONVERSATIONS, Screen)
"""Provider-side compaction is screened too: a model reads what is compacted, and afterwards nobody else can."""
LASTING = frozenset((FreezeVolatile.name, Mask.name))
"""Once such a stage has remembered something, a branch's attempts and replies need it, whatever the policy becomes."""
