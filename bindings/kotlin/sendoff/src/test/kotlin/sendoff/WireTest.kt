// What a newer library may send.
package sendoff

import sendoff.push.PushState
import kotlin.test.Test
import kotlin.test.assertEquals

class WireTest {
    @Test
    fun `unknown names and fields still decode`() {
        val info = wire.decodeFromString<OperationInfo>(
            """{"id": "1", "account": "alice", "state": "parked", "reason": "solar-flare", "attempts": 0,
                "maybe_applied": false, "target": "kind:rpc", "priority": 0, "unmet": ["not-roaming", "daylight"],
                "enqueued_at": "2026-01-02T03:04:05.678Z", "position": 1, "colour": {"of": "milk"}}""",
        )
        assertEquals(State.UNRECOGNIZED to Reason.UNRECOGNIZED, info.state to info.reason)
        assertEquals(setOf(Condition.NOT_ROAMING, Condition.UNRECOGNIZED), info.unmet)
        assertEquals(ErrorKind.UNRECOGNIZED, wire.decodeFromString<ErrorKind>("\"flood\""))
        assertEquals(OutcomeKind.UNRECOGNIZED, wire.decodeFromString<OutcomeKind>("\"bounced\""))
        assertEquals(PushState.Unrecognized, wire.decodeFromString<PushState>("""{"state": "paused", "by": "x"}"""))
    }
}
