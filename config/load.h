// Reads a configuration file, and writes the settings back out.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "config/config.h"
#include "config/error.h"

namespace idlegate {

// Finds faults that this module cannot, such as a certificate that does not load. It is called
// for each listener that has no other fault, and calls `report` with one of the listener's keys.
using ReportFault = std::function<void(std::string_view key, std::string cause)>;
using ListenerCheck = std::function<void(const ListenerConfig&, const ReportFault& report)>;

// Throws ConfigError with every fault in the file. Opens no other file and resolves no name.
// `protocols` are those that a listener may name.
Config LoadConfig(const std::string& path, ProtocolList protocols, const ListenerCheck& check = {});

// Likewise. `file_name` goes into the messages, and relative paths start from its directory.
Config ParseConfig(std::string_view text, const std::string& file_name, ProtocolList protocols,
                   const ListenerCheck& check = {});

// Reads only `admin`, so that a client finds the running gateway despite a fault elsewhere.
std::optional<AdminConfig> LoadAdminConfig(const std::string& path);

// The effective settings as YAML, with secrets masked. It is itself a valid configuration.
std::string DescribeConfig(Config config);

// The JSON schema of a configuration file.
std::string ConfigSchema(ProtocolList protocols);

// `url` with its credentials and its query masked, for a log.
std::string MaskUrl(std::string_view url);

// One spelling for each Origin: in lower case, with no path and without the scheme's own port.
std::string CanonicalOrigin(std::string_view origin);

// "127.0.0.1:80" or "[::1]:80".
std::string FormatHostPort(const HostPort& address);

}  // namespace idlegate
