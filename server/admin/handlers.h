// What each route does. A handler answers through its call, at once or later, or throws HttpError.
#pragma once

#include <string>

#include "server/admin/admin_server.h"
#include "server/admin/http_message.h"

namespace idlegate::admin {

class EventStreams;
class LivenessCheck;
class SessionLister;
struct HttpStats;

// Valid until the handler returns. To answer later, copy `respond`.
struct Call {
  const HttpRequest& request;
  const std::string& subject;  // The session, identity or file that the path names.
  const Respond& respond;
  const AdminServer::Parts& parts;
  EventStreams& streams;
  LivenessCheck& liveness;
  SessionLister& lister;
  const HttpStats& http;
};

void ListSessions(const Call& call);
void ShowSession(const Call& call);
void OverrideSession(const Call& call);
void KickSession(const Call& call);
void TouchSession(const Call& call);
void SendToSession(const Call& call);

void ListPresence(const Call& call);
void ShowIdentity(const Call& call);
void KickIdentity(const Call& call);
void SendToIdentity(const Call& call);

void SendToMany(const Call& call);

void ListUpstreams(const Call& call);
void DrainUpstream(const Call& call);
void ResumeUpstream(const Call& call);

void ShowLiveness(const Call& call);
void ShowReadiness(const Call& call);
void ShowMetrics(const Call& call);
void StreamEvents(const Call& call);
void ListUndelivered(const Call& call);
void Reload(const Call& call);
void Drain(const Call& call);
void Shed(const Call& call);
void ShowPageFile(const Call& call);

}  // namespace idlegate::admin
